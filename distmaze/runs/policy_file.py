"""A run's `policy.csv`: a row for each observation, with the probability of each action and the value."""

from pathlib import Path
from unicodedata import normalize

import numpy as np

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.folder import Folder
from distmaze.storage.tables import write_frame
from distmaze.storage.text_tables import read_rows
from distmaze.world.language.schema import Vocabulary
from distmaze.world.task import Task

POLICY = "policy.csv"
_DIGITS = 8
_ROUNDING_BY_HAND = 0.02  # how far from 1 the probabilities in a row may sum


def write_policy(folder: Folder, task: Task, policy: np.ndarray, value: np.ndarray) -> None:
    """Write a policy [observations, actions] and its values [observations]."""
    import polars as pl  # takes 0.15 s, and Ray's workers import this file only to read a policy

    labels = task.observation_labels()
    names = pl.DataFrame([column.astype(str).tolist() for column in labels.values()], orient="col")
    numbers = pl.DataFrame(np.column_stack([policy, value]), orient="row")
    rounded = numbers.select(pl.all().round_sig_figs(_DIGITS).name.prefix("number_"))
    # A frame cannot have two columns of one name, and an action may be called "value". So the header is a row.
    header = pl.DataFrame([[*labels, *task.actions, "value"]], orient="row")
    with folder.replacing(POLICY) as file:
        write_frame(file, header, header=False)
        write_frame(file, names.hstack(rounded), header=False, own_text=())


def read_policy(path: Path, task: Task) -> np.ndarray:
    """The probabilities [observations, actions] in a run's `policy.csv`, or in a file typed in the same form."""
    labels = {key: list(map(str, column)) for key, column in task.observation_labels().items()}
    vocabularies = [Vocabulary(key, list(dict.fromkeys(names))) for key, names in labels.items()]
    observations = list(zip(*labels.values(), strict=True))
    number_of = {names: number for number, names in enumerate(observations)}

    wanted = [*labels, *task.actions]
    (header_line, header), *rows = read_rows(path, wanted[0])
    positions = _positions(wanted, header, f"{path}, line {header_line}")

    policy = np.full((task.observations, len(task.actions)), np.nan)
    for line, row in rows:
        place = f"{path}, line {line}"
        try:
            cells = [row[position] for position in positions]
            names = _observation(cells[: len(labels)], vocabularies, place)
            probabilities = _probabilities(cells[len(labels) :], place)
        except IndexError, ValueError:
            raise DistmazeError(f"{place}: give {', '.join(labels)} and a number for each action") from None
        if names not in number_of:  # no episode reaches it
            continue
        if not np.isnan(policy[number_of[names], 0]):
            raise DistmazeError(f"{place}: a second row for {' '.join(names)}; keep one")
        policy[number_of[names]] = probabilities

    missing = np.flatnonzero(np.isnan(policy[:, 0]))
    if len(missing):
        raise DistmazeError(f"{path}: has no row for {' '.join(observations[missing[0]])} of {task.name}; add it")
    return policy


def _positions(wanted: list[str], header: list[str], place: str) -> list[int]:
    """Where each wanted column is in the header, whatever its letter case."""
    header = [cell.lower() for cell in header]
    for name in wanted:
        if header.count(name.lower()) != 1:
            raise DistmazeError(f"{place}: needs one column '{name}'; {suggest(name, header)}")
    return [header.index(name.lower()) for name in wanted]


def _observation(cells: list[str], vocabularies: list[Vocabulary], place: str) -> tuple[str, ...]:
    """The names in the cells, as the task spells them."""
    names = []
    for cell, vocabulary in zip(cells, vocabularies, strict=True):
        matches = vocabulary.numbers([normalize("NFC", cell)], place)
        names.append(vocabulary.names[matches[0]])
    return tuple(names)


def _probabilities(cells: list[str], place: str) -> np.ndarray:
    probabilities = np.array([float(cell.replace(",", ".")) for cell in cells])
    total = probabilities.sum()
    if not (probabilities.min() >= 0 and abs(total - 1) < _ROUNDING_BY_HAND):
        raise DistmazeError(f"{place}: the probabilities sum to {total:.6g}; make them 0 or more, summing to 1")
    return probabilities / total
