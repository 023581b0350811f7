"""Reading a row's `path`, such as "B:east C:east D:east:1", as a route."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

from distmaze.errors import DistmazeError
from distmaze.fitting.routes.graph import Move, NameIndex, Route, TaskGraph
from distmaze.world.trials import NOT_NOTED

_PATHS_KEPT = 10_000


class PathReader:
    """Reads paths in one task, and refuses those that the task does not allow.

    Attributes:
        route: given a row's `path` and its choice or None, it returns the route. Recent results are cached.
    """

    def __init__(self, graph: TaskGraph) -> None:
        self._graph = graph
        self._task = graph.task
        self._actions = NameIndex(graph.task.actions)
        self._step = cache(self._read_step)
        self.route = lru_cache(_PATHS_KEPT)(self._read_path)

    def _read_path(self, path: str, choice: str | None) -> Route:
        words = path.split()
        moves, rewards = zip(*map(self._step, words), strict=True)
        for word, (move, next_move) in zip(words, pairwise(moves), strict=False):
            if next_move.seen not in self._graph.following(move):
                raise DistmazeError(
                    f"its path jumps to {self._graph.place_names[next_move.seen]} after '{word}', which "
                    f"{self._task.name} does not allow; fix the path, or mark the row in a `skip` column"
                )
        last_edges = self._graph.edges_of(moves[-1])
        return Route(
            moves,
            rewards,
            following=self._graph.following(moves[-1]),
            may_end_trial=any(edge.ends_trial for edge in last_edges),
            must_end_episode=all(edge.ends_episode for edge in last_edges),
            may_choose=choice is None or self._can_make(moves, choice),
        )

    def _read_step(self, word: str) -> tuple[Move, float]:
        """The move and the reward of place:action or place:action:reward."""
        place_name, _, rest = word.partition(":")
        action_name, _, reward_text = rest.partition(":")
        seen = self._graph.places.find(place_name)
        action = self._actions.find(action_name)
        try:
            reward = float(reward_text or 0)
        except ValueError:
            reward = math.nan
        if seen is not None and action is not None and math.isfinite(reward):
            move = Move(seen, action)
            if self._graph.edges_of(move) and self._task.model.offered[move]:
                return move, reward
        raise DistmazeError(
            f"'{word:.40}' in its path is no step of {self._task.name}; write place:action or place:action:reward"
        )

    def _can_make(self, moves: Sequence[Move], choice: str) -> bool:
        """Whether a path can have made its row's choice. If not, and it must have made another, it is refused."""
        indices: set[int] = set()
        must_choose = False
        for move in moves:
            noted = {edge.notes[0] for edge in self._graph.edges_of(move)}  # the first note is the choice
            indices |= noted - {NOT_NOTED}
            if NOT_NOTED not in noted:
                must_choose = True
                break
        possible = sorted(self._graph.notes["choice"].names[index] for index in indices)
        if choice.lower() in map(str.lower, possible):
            return True
        if must_choose:
            raise DistmazeError(
                f"its choice is {choice}, but its path chooses {' or '.join(possible)}; fix one of them, "
                "or translate the choice under [codes.choice]"
            )
        return False  # labs note a trial that timed out in many ways
