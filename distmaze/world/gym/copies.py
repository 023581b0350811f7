"""Copies of a Gymnasium environment, stepped together and shown as rows of numbers. Its faults become messages."""

import sysconfig
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from distmaze.errors import DistmazeError

Part = tuple[tuple[Any, ...], Any, slice]  # the keys that lead to it, its space, and its place in a row
_NOT_THE_USER_S = (str(Path(gym.__file__).parent), str(Path(__file__).parents[2]), str(Path(np.__file__).parent))
_OLD_API = ("expected 5, got 4", "keyword argument 'seed'", "keyword argument 'options'", "(expected 2")


def parts_of(space: gym.Space) -> list[Part]:
    """Whatever is numbers. Text, such as Minigrid's mission, is passed over."""

    def leaves(one: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
        if isinstance(one, spaces.Dict | spaces.Tuple):
            for key, inner in one.spaces.items() if isinstance(one, spaces.Dict) else enumerate(one.spaces):
                yield from leaves(inner, (*keys, key))
        elif isinstance(one, spaces.Discrete | spaces.MultiDiscrete | spaces.Box | spaces.MultiBinary):
            yield keys, one
        elif not (keys and isinstance(one.sample(), str)):
            raise DistmazeError(f"its observation space {one!s:.60} is not supported; give arrays or whole numbers")

    found = list(leaves(space, ()))
    ends = np.cumsum([0, *(spaces.flatdim(one) for _, one in found)]).tolist()
    return [(keys, one, slice(*ends[number : number + 2])) for number, (keys, one) in enumerate(found)]


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DistmazeError:
        raise
    except Exception as error:  # it is the user's code, and may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            one for one in frames if not one.filename.startswith(_NOT_THE_USER_S) and not _is_standard(one.filename)
        ]
        place = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        remedy = "mend the environment"
        if any(sign in str(error) for sign in _OLD_API):
            remedy = (
                "with the old Gym API, step() returns four values; return five, "
                "and (observation, info) from reset(seed=, options=)"
            )
        raise DistmazeError(f"{name}: failed{place}: {type(error).__name__}: {error!s:.200}; {remedy}") from error


def _is_standard(file: str) -> bool:
    return file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file


class Copies:
    """An episode's last observation is shown, and the step after it only resets. They are closed when let go of."""

    def __init__(
        self, name: str, spec: gym.envs.registration.EnvSpec, count: int, seed: int, native: bool = True
    ) -> None:
        self.name, self._over, seed = name, np.zeros(count, bool), seed % 2**31  # some hand it to RandomState
        with blaming(name):
            self._singles = [gym.make(spec, disable_env_checker=True)]
            self._vector = _native(spec, count, self._singles[0]) if native else None
            weakref.finalize(self, _close, self._singles, self._vector)
            self._parts = parts_of(self._singles[0].observation_space)
            self._first_action = self._singles[0].action_space.start  # type: ignore[attr-defined]
            if self._vector:
                self._shown = self._vector.reset(seed=seed)[0]
            else:
                self._singles += (gym.make(spec, disable_env_checker=True) for _ in range(count - 1))
                self._shown = [_first(env.reset(seed=seed + number)) for number, env in enumerate(self._singles)]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, true endings, and whether each episode is over."""
        actions = actions.astype(np.int64) + self._first_action
        with blaming(self.name):
            if self._vector:
                self._shown, reward, ended, cut, _ = self._vector.step(actions)
            else:
                moves = zip(self._singles, actions, self._over.tolist(), strict=True)
                results = [
                    (_first(env.reset()), 0.0, False, False, {}) if over else env.step(action)
                    for env, action, over in moves
                ]
                self._shown, reward, ended, cut, _ = zip(*results, strict=True)
            reward, ended = (
                np.asarray(reward, float).reshape(len(actions)),
                np.asarray(ended, bool).reshape(len(actions)),
            )
            self._over = ended | np.asarray(cut, bool).reshape(len(actions))
        if not np.isfinite(reward).all():
            raise DistmazeError(f"{self.name}: gave a reward of {reward[~np.isfinite(reward)][0]}; mend its step()")
        return reward, ended, self._over

    def show(self, rows: np.ndarray) -> None:
        with blaming(self.name):
            for keys, space, place in self._parts:
                values = _within(self._shown, keys) if self._vector else [_within(one, keys) for one in self._shown]
                values = np.asarray(values).reshape(len(rows), -1)
                if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):  # a unit for each value
                    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
                    values = values.astype(int) - np.ravel(space.start)
                    if not ((values >= 0) & (values < sizes)).all():
                        raise ValueError(f"an observation is outside {space}")
                    rows[:, place] = 0
                    rows[np.arange(len(rows))[:, None], place.start + sizes.cumsum() - sizes + values] = 1
                else:
                    rows[:, place] = values
        if not np.isfinite(rows).all():
            raise DistmazeError(f"{self.name}: gave an observation that is not finite; mend it")


def _first(opening: Any) -> Any:
    if not (isinstance(opening, tuple) and len(opening) == 2):
        raise ValueError("reset() gave one value (expected 2)")
    return opening[0]


def _within(observation: Any, keys: tuple[Any, ...]) -> Any:
    for key in keys:
        observation = observation[key]
    return observation


def _native(spec: gym.envs.registration.EnvSpec, count: int, single: gym.Env) -> Any:
    """The environment's own vector form, if it has one that takes the time limit and is like the single one."""
    if spec.vector_entry_point and not spec.additional_wrappers:
        with suppress(TypeError):
            vector = gym.make_vec(spec, count, "vector_entry_point")
            own = (vector.single_observation_space, vector.single_action_space, vector.metadata.get("autoreset_mode"))
            if own == (single.observation_space, single.action_space, gym.vector.AutoresetMode.NEXT_STEP):
                return vector
            vector.close()
    return None


def _close(singles: list[gym.Env], vector: Any) -> None:
    for env in filter(None, [*singles, vector]):
        with suppress(Exception):
            env.close()
