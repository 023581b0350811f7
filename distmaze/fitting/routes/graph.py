"""What can follow what in a task, as an animal sees it."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.trials.tabulating import place_names
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

# Columns with a meaning of their own in a log, and those that the reader adds to say where a row came from.
_NOT_EVIDENCE = {"choice", "correct", "target", "error", "forced", "skip", "row", "source", "line", "session_index"}


class Move(NamedTuple):
    """An action, and the observation at which it is taken."""

    seen: int
    action: int


class Edge(NamedTuple):
    """One thing that can come of a move."""

    following: int  # the next observation
    ends_trial: bool
    ends_episode: bool
    notes: tuple[int, ...]  # for each of `TaskGraph.notes`, the index of the value that is noted, or NOT_NOTED


class Route(NamedTuple):
    """How a trial went. It has no moves if the row does not tell."""

    moves: tuple[Move, ...]
    rewards: tuple[float, ...]  # of each move, as far as a `path` gives them
    following: frozenset[int]  # the observations that can come next
    may_end_trial: bool
    must_end_episode: bool
    may_choose: bool = True  # whether it can have made a choice


def evidence_columns(task: Task) -> list[str]:
    """The columns that can tell a trial's steps, besides its choice: notes, and what is shown at its start."""
    notes = sorted(task.layout.notes) if task.layout else []
    return [name for name in (*notes, *task.observation_labels()) if name not in _NOT_EVIDENCE]


class NameIndex:
    """Looks up names, in any letter case unless two of them differ only in that."""

    def __init__(self, names: Sequence[str]) -> None:
        in_lower_case = {name.lower(): index for index, name in enumerate(names)}
        self._indices = in_lower_case | {name: index for index, name in enumerate(names)}

    def find(self, name: str) -> int | None:
        """The name's index, or None if it is unknown."""
        return self._indices.get(name, self._indices.get(name.lower()))


class TaskGraph:
    """A task's observations, joined by the edges that its moves can take.

    Attributes:
        notes: the choice, and then those of the task's notes that the log has a column for.
        edges: by observation, and then by action.
        starts: the observations at which an episode can start.
        everywhere: all observations.
        place_names: each observation, as a `path` writes it; `places` looks them up.
        following: gives the observations that can follow a move within its episode.
    """

    def __init__(self, task: Task, log_columns: Sequence[str]) -> None:
        reader = TrialReader(task)
        self.task = task
        evidence = [name for name in ("choice", *evidence_columns(task)) if name in log_columns]
        self.notes = {name: reader.notes[name] for name in evidence if name in reader.notes}
        self.starts = frozenset(reader.first_observations.tolist())
        self.everywhere = frozenset(range(task.observations))
        self.place_names = place_names(task)
        self.places = NameIndex(self.place_names.tolist())
        self.following = cache(self._find_following)
        self._has_trials = bool(task.model.ends_trial[reader.is_step].any())

        facts = [reader.seen, reader.action, reader.following, task.model.ends_trial, task.model.ends]
        outcomes = np.column_stack([*facts, *(note.value for note in self.notes.values())])
        distinct_outcomes = np.unique(outcomes[reader.is_step], axis=0).tolist()
        self.edges: dict[int, dict[int, list[Edge]]] = {}
        for seen, action, following, ends_trial, ends_episode, *notes in distinct_outcomes:
            edge = Edge(following, bool(ends_trial), bool(ends_episode), tuple(notes))
            self.edges.setdefault(seen, {}).setdefault(action, []).append(edge)

    def edges_of(self, move: Move) -> list[Edge]:
        """What can come of a move; nothing if the task does not have it."""
        return self.edges.get(move.seen, {}).get(move.action, [])

    def _find_following(self, move: Move) -> frozenset[int]:
        return frozenset(edge.following for edge in self.edges_of(move) if not edge.ends_episode)

    def continues(self, route: Route, next_start: int) -> bool:
        """Whether the next row, which starts at that observation, follows on. If not, the animal was put back."""
        if route.must_end_episode:
            return False
        edges = self.edges_of(route.moves[-1])
        if all(edge.ends_trial for edge in edges):
            return True
        onward = [edge for edge in edges if edge.following == next_start and not edge.ends_episode]
        if any(edge.ends_trial for edge in onward):
            return True
        is_new_trial = self._has_trials and next_start in self.starts and len(route.moves) > 1
        return bool(onward) and not is_new_trial

    def sole_place_after(self, route: Route) -> str | None:
        """Where the animal must have been left, if its last step could lead to only one place and was no ending."""
        edges = self.edges_of(route.moves[-1])
        places = {edge.following for edge in edges}
        if len(places) != 1 or any(edge.ends_episode for edge in edges):
            return None
        return self.place_names[places.pop()]

    def stopped(self, route: Route, place: str, is_judged: bool) -> Route:
        """The same route, known to have been stopped at `place` by a time limit.

        Where only a hidden state would tell whether it finished its trial, the row's `correct` does: that is given
        (`is_judged`) only to finished trials, and to those that took a whole session.
        """
        observation = self.places.find(place)
        last_edges = self.edges_of(route.moves[-1])
        edges = [edge for edge in last_edges if edge.following == observation and not edge.ends_episode]
        if observation is None or not edges:
            raise DistmazeError(f"its last step cannot lead to stopped_at '{place:.40}'; fix that cell, or empty it")
        possibilities = {edge.ends_trial for edge in edges}
        seems_finished = is_judged and len(route.moves) < self.task.steps
        ends_trial = possibilities.pop() if len(possibilities) == 1 else seems_finished
        return route._replace(following=frozenset([observation]), may_end_trial=ends_trial, must_end_episode=False)
