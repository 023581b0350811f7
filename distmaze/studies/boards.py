"""A study in TensorBoard: a run for each group, with its members' interquartile mean curves."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from distmaze.storage.board import TAGS, Board
from distmaze.storage.folder import Folder
from distmaze.studies import statistics
from distmaze.studies.group_result import GroupResult
from distmaze.studies.results import Study

BOARDS = "tensorboard"
_MOST_BOARDS = 200
_LONGEST_NAME = 200  # bytes; file systems allow 255
_NOT_IN_A_FILE_NAME = r'[\x00-\x1f/\\:*?"<>|]+'


def write_boards(folder: Folder, study: Study) -> None:
    """Replace the study's TensorBoard runs with those of the members that have finished."""
    folder.remove(f"{BOARDS}/*/*")
    groups = study.groups[:_MOST_BOARDS]
    for group, name in zip(groups, _run_names(groups), strict=True):
        if group.members:
            with closing(Board(folder, f"{BOARDS}/{name}")) as board:
                _write_group(board, name, group, study)


def _run_names(groups: Sequence[GroupResult]) -> Iterator[str]:
    """Such as `A3C, rate=0.003 on kirth`. They are folders' names, so they must differ in more than letter case."""
    taken: set[str] = set()
    for number, group in enumerate(groups, 1):
        name = re.sub(_NOT_IN_A_FILE_NAME, "-", f"{group.label} on {group.task}")
        name = name.encode()[:_LONGEST_NAME].decode(errors="ignore").strip(". ")
        if name.casefold() in taken:
            name = f"{name} ({number})"
        taken.add(name.casefold())
        yield name


def _write_group(board: Board, name: str, group: GroupResult, study: Study) -> None:
    """Write a group's grid values, its curves and its final results."""
    board.add_hyperparameters(name, group.names)
    steps = group.curves["steps"].mean(axis=0)
    means = {column: group.band(column).value for column in group.curves if column in TAGS}
    for point in range(len(steps)):
        board.add_row({"steps": steps[point]} | {column: mean[point] for column, mean in means.items()})
    if group.has_score:  # what the HParams view compares the groups by
        final_score = statistics.interquartile_mean(group.outcome.values).value
        steps_to_criterion = float(np.median(group.steps_to(study.criterion)))
        board.add_row({"steps": steps[-1], "final_score": final_score, "steps_to_criterion": steps_to_criterion})
