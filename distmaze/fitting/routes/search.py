"""Finding the one route through a trial that agrees with a row's choice and other cells."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from distmaze.errors import DistmazeError, suggest
from distmaze.fitting.routes.graph import Edge, Move, Route, TaskGraph, evidence_columns
from distmaze.world.trials import NOT_NOTED

_MOST_ROUTES = 10_000
_MOST_STEPS = 12


class _Candidate(NamedTuple):
    """One way to finish a trial."""

    moves: tuple[Move, ...]
    last_edge: Edge
    notes: tuple[int, ...]  # the first value that it gives to each note


class RouteSearch:
    """Tries every route through a trial of one task.

    Attributes:
        columns: the log's columns that tell routes apart.
        route: given the observations at which a trial can start, and a row's cells in `columns`, it returns the
            route. A log has few distinct rows, so each is searched for once.
    """

    def __init__(self, graph: TaskGraph, log_columns: Sequence[str]) -> None:
        self._graph = graph
        self._task = graph.task
        labels = graph.task.observation_labels()
        self._shown = {name: labels[name].astype(str) for name in labels if name in log_columns}
        self.columns = [*graph.notes, *self._shown]
        self.route = cache(self._find_route)

    def _find_route(self, starts: frozenset[int], cells: tuple[str | None, ...]) -> Route:
        given = {name: cell for name, cell in zip(self.columns, cells, strict=True) if cell is not None}
        self._check_known(given)
        # Candidates that differ only in where they leave the animal are one route, as the next row tells that.
        following_by_route: dict[tuple[tuple[Move, ...], bool], set[int]] = {}
        for moves, last_edge, _ in self._agreeing_candidates(starts, given):
            following_by_route.setdefault((moves, last_edge.ends_episode), set()).add(last_edge.following)

        if not following_by_route:
            raise self._no_route(starts, given)
        if len(following_by_route) > 1:
            if None not in cells:
                raise self._several_routes(given)
            # A cell that would tell is empty, so the row is not used.
            anywhere_after = self._graph.starts.union(*following_by_route.values())
            return Route((), (), anywhere_after, may_end_trial=True, must_end_episode=False)

        (moves, ends_episode), following = following_by_route.popitem()
        return Route(
            moves,
            rewards=(0.0,) * len(moves),
            following=self._graph.starts if ends_episode else frozenset(following),
            may_end_trial=True,
            must_end_episode=ends_episode,
        )

    def _check_known(self, given: dict[str, str]) -> None:
        notes = self._graph.notes
        for name, cell in given.items():
            known = notes[name].names if name in notes else dict.fromkeys(self._shown[name])
            if cell.lower() not in map(str.lower, known):
                raise DistmazeError(
                    f"{self._task.name} has no {name} '{cell}'; {suggest(cell, known)}, "
                    f"or translate it under [codes.{name}]"
                )

    def _agreeing_candidates(self, starts: frozenset[int], given: dict[str, str]) -> Iterator[_Candidate]:
        wanted = {name: cell.lower() for name, cell in given.items()}
        nothing_noted = (NOT_NOTED,) * len(self._graph.notes)
        tried = 0
        for start in starts:
            if not self._shows(start, wanted):
                continue
            for candidate in self._candidates(start, (), nothing_noted):
                tried += 1
                if tried > _MOST_ROUTES:
                    raise self._too_many_routes()
                if self._notes_agree(candidate, wanted):
                    yield candidate

    def _shows(self, observation: int, wanted: dict[str, str]) -> bool:
        return all(
            labels[observation].lower() == wanted[name] for name, labels in self._shown.items() if name in wanted
        )

    def _notes_agree(self, candidate: _Candidate, wanted: dict[str, str]) -> bool:
        for (name, note), index in zip(self._graph.notes.items(), candidate.notes, strict=True):
            if name in wanted and (index == NOT_NOTED or note.names[index].lower() != wanted[name]):
                return False
        return True

    def _candidates(self, seen: int, moves: tuple[Move, ...], notes: tuple[int, ...]) -> Iterator[_Candidate]:
        """Every way to finish a trial that has come to `seen` by these moves, with these notes so far."""
        has_looped = any(seen == move.seen for move in moves[:-1])
        if has_looped or len(moves) >= _MOST_STEPS:
            raise self._too_many_routes()
        for action, edges in self._graph.edges.get(seen, {}).items():
            longer = (*moves, Move(seen, action))
            for edge in edges:
                kept = tuple(new if old == NOT_NOTED else old for old, new in zip(notes, edge.notes, strict=True))
                if edge.ends_trial:
                    yield _Candidate(longer, edge, kept)
                else:
                    yield from self._candidates(edge.following, longer, kept)

    def _too_many_routes(self) -> DistmazeError:
        return DistmazeError(
            f"a trial of {self._task.name} can take many steps, so its choice does not tell them; "
            "give this row a `path` of place:action steps, or describe the apparatus as a graph"
        )

    def _no_route(self, starts: frozenset[int], given: dict[str, str]) -> DistmazeError:
        places = " or ".join(self._graph.place_names[sorted(starts)[:3]])
        remedy = "fix the row, or mark it in a `skip` column"
        others = [name for name in given if name != "choice"]
        if others:
            remedy += f". If `{others[-1]}` means something else here, write {others[-1]} = [] under [columns]"
        return DistmazeError(f"{self._task.name} does not allow {_listed(given)} at {places}; {remedy}")

    def _several_routes(self, given: dict[str, str]) -> DistmazeError:
        lacking = [name for name in (*evidence_columns(self._task), "path") if name not in given]
        return DistmazeError(
            f"{_listed(given)} does not tell which steps the animal took; give this row one of: {', '.join(lacking)}"
        )


def _listed(cells: dict[str, str]) -> str:
    return ", ".join(f"{name} {cell}" for name, cell in cells.items())
