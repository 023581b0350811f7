"""Copies of a Gymnasium environment, stepped together and shown as rows of numbers. Its faults become messages."""

import sysconfig
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from distmaze.errors import DistmazeError

_LIBRARY_FOLDERS = (str(Path(gym.__file__).parent), str(Path(__file__).parents[2]), str(Path(np.__file__).parent))
_OLD_API = ("expected 5, got 4", "keyword argument 'seed'", "keyword argument 'options'", "(expected 2")


class Part(NamedTuple):
    """One array or whole number within an observation."""

    keys: tuple[Any, ...]  # those that lead to it, through any dicts and tuples
    space: Any
    columns: slice  # its place in a row of inputs


def parts_of(space: gym.Space) -> list[Part]:
    """The numeric parts of an observation space. Text, such as Minigrid's mission, is skipped."""
    parts = []
    start = 0
    for keys, leaf in _numeric_leaves(space, ()):
        stop = start + spaces.flatdim(leaf)
        parts.append(Part(keys, leaf, slice(start, stop)))
        start = stop
    return parts


def _numeric_leaves(space: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        children = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, child in children:
            yield from _numeric_leaves(child, (*keys, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box | spaces.MultiBinary):
        yield keys, space
    elif not (keys and isinstance(space.sample(), str)):
        raise DistmazeError(f"its observation space {space!s:.60} is not supported; give arrays or whole numbers")


@contextmanager
def reporting_failures(name: str) -> Iterator[None]:
    """Turn any exception of the environment `name` into a message that gives the line of the user's code."""
    try:
        yield
    except DistmazeError:
        raise
    except Exception as error:  # it is the user's code, and may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not _is_library(frame.filename)]
        place = f" at {theirs[-1].filename}, line {theirs[-1].lineno}" if theirs else ""
        remedy = "fix the environment"
        if any(sign in str(error) for sign in _OLD_API):
            remedy = (
                "with the old Gym API, step() returns four values; return five, "
                "and (observation, info) from reset(seed=, options=)"
            )
        raise DistmazeError(f"{name}: failed{place}: {type(error).__name__}: {error!s:.200}; {remedy}") from error


def _is_library(file: str) -> bool:
    is_standard = file.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in file
    return is_standard or file.startswith(_LIBRARY_FOLDERS)


class Copies:
    """Copies of an environment, stepped together. They are closed when this object is dropped.

    An episode's last observation is shown, and the step after it only resets. With `native`, the environment's own
    vector form is used if it has one.
    """

    def __init__(
        self, name: str, spec: gym.envs.registration.EnvSpec, count: int, seed: int, native: bool = True
    ) -> None:
        self.name = name
        self._over = np.zeros(count, bool)
        seed = seed % 2**31  # some environments hand it to RandomState
        with reporting_failures(name):
            single = gym.make(spec, disable_env_checker=True)
            self._singles = [single]
            self._vector = _native(spec, count, single) if native else None
            weakref.finalize(self, _close, self._singles, self._vector)
            self._parts = parts_of(single.observation_space)
            self._first_action = single.action_space.start  # type: ignore[attr-defined]
            if self._vector:
                self._shown = self._vector.reset(seed=seed)[0]
            else:
                for _ in range(count - 1):
                    self._singles.append(gym.make(spec, disable_env_checker=True))
                self._shown = [_reset(env, seed=seed + number) for number, env in enumerate(self._singles)]

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Take one action in each copy. Returns the rewards, the true endings, and whether each episode is over."""
        count = len(actions)
        actions = actions.astype(np.int64) + self._first_action
        with reporting_failures(self.name):
            results = self._vector.step(actions) if self._vector else self._step_singles(actions)
            self._shown, reward, terminated, truncated, _ = results
            reward = np.asarray(reward, float).reshape(count)
            terminated = np.asarray(terminated, bool).reshape(count)
            self._over = terminated | np.asarray(truncated, bool).reshape(count)
        if not np.isfinite(reward).all():
            raise DistmazeError(f"{self.name}: gave a reward of {reward[~np.isfinite(reward)][0]}; fix its step()")
        return reward, terminated, self._over

    def _step_singles(self, actions: np.ndarray) -> Iterator[tuple[Any, ...]]:
        """The five results of a vector environment's step, each with an entry per copy."""
        results: list[tuple[Any, ...]] = []
        for env, action, over in zip(self._singles, actions, self._over.tolist(), strict=True):
            if over:
                results.append((_reset(env), 0.0, False, False, {}))
            else:
                results.append(env.step(action))
        return zip(*results, strict=True)

    def show(self, rows: np.ndarray) -> None:
        """Write the present observations into `rows` [copies, inputs]."""
        with reporting_failures(self.name):
            for part in self._parts:
                if self._vector:
                    values = _within(self._shown, part.keys)
                else:
                    values = [_within(observation, part.keys) for observation in self._shown]
                values = np.asarray(values).reshape(len(rows), -1)
                if isinstance(part.space, spaces.Discrete | spaces.MultiDiscrete):
                    _write_one_hot(rows[:, part.columns], values, part.space)
                else:
                    rows[:, part.columns] = values
        if not np.isfinite(rows).all():
            raise DistmazeError(f"{self.name}: gave an observation that is not finite; fix it")


def _write_one_hot(units: np.ndarray, values: np.ndarray, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
    """Fill `units` [copies, units] from whole numbers [copies, numbers]. Each number has a unit for each value."""
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    values = values.astype(int) - np.ravel(space.start)
    if not ((values >= 0) & (values < sizes)).all():
        raise ValueError(f"an observation is outside {space}")
    first_unit = sizes.cumsum() - sizes
    units[:] = 0
    units[np.arange(len(units))[:, None], first_unit + values] = 1


def _reset(env: gym.Env, **options: Any) -> Any:
    """Start an episode, and return its first observation."""
    result = env.reset(**options)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise ValueError("reset() gave one value (expected 2)")
    return result[0]


def _within(observation: Any, keys: tuple[Any, ...]) -> Any:
    for key in keys:
        observation = observation[key]
    return observation


def _native(spec: gym.envs.registration.EnvSpec, count: int, single: gym.Env) -> Any:
    """The environment's own vector form, if it has one that takes the time limit and is like the single one."""
    if not spec.vector_entry_point or spec.additional_wrappers:
        return None
    with suppress(TypeError):
        vector = gym.make_vec(spec, count, "vector_entry_point")
        if (
            vector.single_observation_space == single.observation_space
            and vector.single_action_space == single.action_space
            and vector.metadata.get("autoreset_mode") == gym.vector.AutoresetMode.NEXT_STEP
        ):
            return vector
        vector.close()
    return None


def _close(singles: list[gym.Env], vector: Any) -> None:
    for env in filter(None, [*singles, vector]):
        with suppress(Exception):
            env.close()
