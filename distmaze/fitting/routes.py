"""What can follow what in a task, and so which steps a row of a log stands for.

Hidden states and the task's own chances and rewards play no part, as the apparatus had its own.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError, suggest
from distmaze.trials.tabulating import place_names
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

_MOST_WAYS, _MOST_STEPS = 10_000, 12  # of a trial that has no `path`
_PATHS_KEPT = 10_000
_NO_NOTE = -1
# Columns with a meaning of their own in a log, and those that the reader adds to say where a row came from.
_NOT_EVIDENCE = {"choice", "correct", "target", "error", "forced", "skip", "row", "source", "line", "session_index"}


class Move(NamedTuple):
    seen: int
    action: int


class Edge(NamedTuple):
    """One thing that can come of a move."""

    following: int
    ends_trial: bool
    ends: bool
    notes: tuple[int, ...]  # the place of each noted value among its note's names


class Way(NamedTuple):
    """How a trial went. It has no moves if the row does not tell."""

    moves: tuple[Move, ...]
    rewards: tuple[float, ...]  # of each move, as far as a `path` gives them
    ahead: frozenset[int]  # the observations that can follow
    ends_trial: bool  # whether it can have
    ends: bool  # whether it must have ended the episode
    may_choose: bool = True  # whether it can have made a choice


class _Walk(NamedTuple):
    moves: tuple[Move, ...]
    last: Edge
    notes: tuple[int, ...]


class _ManyWaysError(Exception):
    pass


def evidence_of(task: Task) -> list[str]:
    """The columns that can tell a trial's steps, besides its choice: notes, and what is shown at its start."""
    notes = set(task.layout.notes) - _NOT_EVIDENCE if task.layout else set()
    return [*sorted(notes), *(name for name in task.observation_labels() if name not in _NOT_EVIDENCE)]


def _numbered(names: Sequence[str]) -> dict[str, int]:
    """Each name's place. It is there in lower case too, unless that is another's name."""
    return {name.lower(): place for place, name in enumerate(names)} | {name: place for place, name in enumerate(names)}


class Routes:
    """What can follow what in a task, as an animal sees it. `columns` are those of the log."""

    def __init__(self, task: Task, columns: Sequence[str]) -> None:
        self.task = task
        model, reader = task.model, TrialReader(task)
        telling = [name for name in ("choice", *evidence_of(task)) if name in columns]
        self._notes = {name: reader.notes[name] for name in telling if name in reader.notes}
        self._shown = {
            name: labels.astype(str) for name, labels in task.observation_labels().items() if name in columns
        }
        self.columns = [*self._notes, *self._shown]  # the cells that `way` takes

        moves_end = model.first[-2]  # the outcomes after these draw an episode's first state
        following = model.observation[model.state]
        facts = [model.observation[reader.state], reader.action, following, model.ends_trial, model.ends]
        outcomes = np.column_stack([*facts, *(note.value for note in self._notes.values())])
        self._edges: dict[int, dict[int, list[Edge]]] = {}
        for seen, action, there, ends_trial, ends, *notes in np.unique(outcomes[:moves_end], axis=0).tolist():
            edge = Edge(there, bool(ends_trial), bool(ends), tuple(notes))
            self._edges.setdefault(seen, {}).setdefault(action, []).append(edge)

        self.starts = frozenset(following[moves_end:].tolist())
        self.everywhere = frozenset(range(task.observations))
        self._has_trials = bool(model.ends_trial[:moves_end].any())
        self._place_names = place_names(task)
        self._places, self._actions = _numbered(self._place_names.tolist()), _numbered(task.actions)
        self.way = cache(self._way)
        self.along = lru_cache(_PATHS_KEPT)(self._along)
        self._step = cache(self._read_step)
        self._ahead = cache(self._find_ahead)

    def _edges_of(self, move: Move) -> list[Edge]:
        return self._edges.get(move.seen, {}).get(move.action, [])

    def _find_ahead(self, move: Move) -> frozenset[int]:
        return frozenset(edge.following for edge in self._edges_of(move) if not edge.ends)

    def _walks(self, seen: int, moves: tuple[Move, ...], notes: tuple[int, ...]) -> Iterator[_Walk]:
        """Every way in which a trial that has got this far can finish. A trial keeps the first of each note."""
        if len(moves) >= _MOST_STEPS or any(seen == move.seen for move in moves[:-1]):
            raise _ManyWaysError
        for action, edges in self._edges.get(seen, {}).items():
            longer = (*moves, Move(seen, action))
            for edge in edges:
                kept = tuple(new if old == _NO_NOTE else old for old, new in zip(notes, edge.notes, strict=True))
                if edge.ends_trial:
                    yield _Walk(longer, edge, kept)
                else:
                    yield from self._walks(edge.following, longer, kept)

    def _check_known(self, told: dict[str, str]) -> None:
        for name, cell in told.items():
            known = self._notes[name].names if name in self._notes else dict.fromkeys(self._shown[name])
            if cell.lower() not in map(str.lower, known):
                raise DistmazeError(
                    f"{self.task.name} has no {name} '{cell}'; {suggest(cell, known)}, "
                    f"or translate it under [codes.{name}]"
                )

    def _agreeing_walks(self, among: frozenset[int], told: dict[str, str]) -> Iterator[_Walk]:
        wanted = {name: cell.lower() for name, cell in told.items()}
        count = 0
        for start in among:
            if any(labels[start].lower() != wanted[name] for name, labels in self._shown.items() if name in wanted):
                continue
            for walk in self._walks(start, (), (_NO_NOTE,) * len(self._notes)):
                count += 1
                if count > _MOST_WAYS:
                    raise _ManyWaysError
                places = zip(self._notes.items(), walk.notes, strict=True)
                noted = {name: note.names[place].lower() for (name, note), place in places if place != _NO_NOTE}
                if all(noted.get(name) == wanted[name] for name in self._notes if name in wanted):
                    yield walk

    def _way(self, among: frozenset[int], cells: tuple[str | None, ...]) -> Way:
        """The one way through a trial that starts `among` these observations and agrees with a row's cells."""
        told = {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell is not None}
        self._check_known(told)
        found: dict[tuple[tuple[Move, ...], bool], set[int]] = {}
        try:
            for walk in self._agreeing_walks(among, told):
                found.setdefault((walk.moves, walk.last.ends), set()).add(walk.last.following)
        except _ManyWaysError:
            raise DistmazeError(
                f"a trial of {self.task.name} can take many steps, so its choice does not tell them; "
                "give this row a `path` of place:action steps, or describe the apparatus as a graph"
            ) from None

        said = ", ".join(f"{name} {cell}" for name, cell in told.items())
        if not found:
            here = " or ".join(self._place_names[sorted(among)[:3]])
            remedy = "mend the row, or mark it in a `skip` column"
            if others := [name for name in told if name != "choice"]:
                remedy += f". If `{others[-1]}` means something else here, write {others[-1]} = [] under [columns]"
            raise DistmazeError(f"{self.task.name} does not allow {said} at {here}; {remedy}")
        if len(found) > 1 and None in cells:  # a cell that would tell is empty
            return Way((), (), self.starts.union(*found.values()), ends_trial=True, ends=False)
        if len(found) > 1:
            lacking = ", ".join(name for name in evidence_of(self.task) if name not in told)
            raise DistmazeError(f"{said} does not tell what the animal met; give this row one of: {lacking}, path")
        (((moves, ends), ahead),) = found.items()
        return Way(moves, (0.0,) * len(moves), self.starts if ends else frozenset(ahead), ends_trial=True, ends=ends)

    def _read_step(self, word: str) -> tuple[Move, float]:
        place, _, rest = word.partition(":")
        action, _, paid = rest.partition(":")
        seen = self._places.get(place, self._places.get(place.lower(), -1))
        move = Move(seen, self._actions.get(action, self._actions.get(action.lower(), -1)))
        try:
            reward = float(paid or 0)
        except ValueError:
            reward = math.nan
        if not (self._edges_of(move) and math.isfinite(reward) and self.task.model.offered[move]):
            raise DistmazeError(
                f"'{word:.40}' in its path is no step of {self.task.name}; write place:action or place:action:reward"
            )
        return move, reward

    def _along(self, path: str, choice: str | None) -> Way:
        """The way that a `path` spells out."""
        words = path.split()
        moves, rewards = zip(*map(self._step, words), strict=True)
        for word, (move, then) in zip(words, pairwise(moves), strict=False):
            if then.seen not in self._ahead(move):
                raise DistmazeError(
                    f"its path jumps to {self._place_names[then.seen]} after '{word}', which {self.task.name} "
                    "does not allow; mend the path, or mark the row in a `skip` column"
                )
        may_choose = choice is None or self._can_make(moves, choice)
        last_edges = self._edges_of(moves[-1])
        ends_trial = any(edge.ends_trial for edge in last_edges)
        ends = all(edge.ends for edge in last_edges)
        return Way(moves, rewards, self._ahead(moves[-1]), ends_trial, ends, may_choose)

    def _can_make(self, moves: Sequence[Move], choice: str) -> bool:
        """Whether a path can have made its row's choice. If not, and it must have made another, it is refused."""
        possible: set[int] = set()
        must_choose = False
        for move in moves:
            noted = {edge.notes[0] for edge in self._edges_of(move)}
            possible |= noted - {_NO_NOTE}
            if must_choose := _NO_NOTE not in noted:
                break
        made = sorted(self._notes["choice"].names[place] for place in possible)
        if choice.lower() in map(str.lower, made):
            return True
        if must_choose:
            raise DistmazeError(
                f"its choice is {choice}, but its path chooses {' or '.join(made)}; mend one of them, "
                "or translate the choice under [codes.choice]"
            )
        return False  # labs note a trial that timed out in many ways

    def goes_on(self, way: Way, restart: int) -> bool:
        """Whether the next row, which starts there, follows from this one. If not, the animal was put back."""
        edges = self._edges_of(way.moves[-1])
        if way.ends or all(edge.ends_trial for edge in edges):
            return not way.ends
        onward = [edge for edge in edges if edge.following == restart and not edge.ends]
        if any(edge.ends_trial for edge in onward):
            return True
        is_new_trial = self._has_trials and restart in self.starts and len(way.moves) > 1
        return bool(onward) and not is_new_trial

    def sole_place_after(self, way: Way) -> str | None:
        """Where the animal must have been left, if its last step could do only one thing and was no ending."""
        edges = self._edges_of(way.moves[-1])
        places = {edge.following for edge in edges}
        return self._place_names[places.pop()] if len(places) == 1 and not any(edge.ends for edge in edges) else None

    def stopped(self, way: Way, place: str, is_judged: bool) -> Way:
        """The same way, known to have been stopped at `place` by a time limit.

        Where only a hidden state would tell whether it finished its trial, the row's `correct` does: that is given
        (`is_judged`) only to finished trials, and to those that took a whole session.
        """
        there = self._places.get(place, self._places.get(place.lower()))
        edges = [edge for edge in self._edges_of(way.moves[-1]) if edge.following == there and not edge.ends]
        if there is None or not edges:
            raise DistmazeError(f"its last step cannot lead to stopped_at '{place:.40}'; mend that cell, or empty it")
        closings = {edge.ends_trial for edge in edges}
        is_finished = is_judged and len(way.moves) < self.task.steps
        ends_trial = is_finished if len(closings) > 1 else closings.pop()
        return way._replace(ahead=frozenset([there]), ends_trial=ends_trial, ends=False)
