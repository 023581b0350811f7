"""`policy.csv`."""

from pathlib import Path
from unicodedata import normalize

import numpy as np

from distmaze.errors import DistmazeError, suggest
from distmaze.storage.folder import Folder
from distmaze.storage.tables import as_csv, read_rows
from distmaze.world.language.schema import Vocabulary
from distmaze.world.task import Task

POLICY = "policy.csv"


def write_policy(folder: Folder, task: Task, policy: np.ndarray, value: np.ndarray) -> None:
    """Written by format string, as a large maze has millions of figures. Names are words, so need no quotes."""
    labels = task.observation_labels()
    line = ",".join(["%s"] * len(labels) + ["%.8g"] * (len(task.actions) + 1)) + "\n"
    columns = (column.tolist() for column in (*labels.values(), *policy.T, value))
    folder.write(
        POLICY, as_csv([[*labels, *task.actions, "value"]]) + "".join(map(line.__mod__, zip(*columns, strict=True)))
    )


def read_policy(path: Path, task: Task) -> np.ndarray:
    """A run's `policy.csv`, or one typed or edited in its form."""
    labels = {key: list(map(str, column)) for key, column in task.observation_labels().items()}
    wanted = [*labels, *task.actions]
    (first, header), *rows = read_rows(path, wanted[0])
    header = [cell.lower() for cell in header]
    for name in wanted:
        if header.count(name.lower()) != 1:
            raise DistmazeError(f"{path}, line {first}: needs one column '{name}'; {suggest(name, header)}")
    places = [header.index(name.lower()) for name in wanted]
    vocabularies = [Vocabulary(key, list(dict.fromkeys(names))) for key, names in labels.items()]
    observation = {names: number for number, names in enumerate(zip(*labels.values(), strict=True))}

    policy = np.full((task.observations, len(task.actions)), np.nan)
    for line, row in rows:
        place = f"{path}, line {line}"
        try:
            cells = [row[column] for column in places]
            names = tuple(
                known.names[known.numbers([normalize("NFC", cell)], place)[0]]
                for known, cell in zip(vocabularies, cells, strict=False)
            )
            chances = np.array([float(cell.replace(",", ".")) for cell in cells[len(labels) :]])
        except IndexError, ValueError:
            raise DistmazeError(f"{place}: give {', '.join(labels)} and a number for each action") from None
        if not (chances.min() >= 0 and abs(chances.sum() - 1) < 0.02):  # room for figures rounded by hand
            raise DistmazeError(f"{place}: the chances sum to {chances.sum():.6g}; make them 0 or more, summing to 1")
        if names in observation:
            if not np.isnan(policy[observation[names], 0]):
                raise DistmazeError(f"{place}: a second row for {' '.join(names)}; keep one")
            policy[observation[names]] = chances / chances.sum()
    for missing in np.flatnonzero(np.isnan(policy[:, 0]))[:1]:
        raise DistmazeError(f"{path}: has no row for {' '.join(list(observation)[missing])} of {task.name}; add it")
    return policy
