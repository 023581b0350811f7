"""Gymnasium environments as tasks."""

import sys
import warnings
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import tomli_w
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator
from pydantic import Field

from distmaze.documents import Schema
from distmaze.errors import DistmazeError, at
from distmaze.world.exact.references import References
from distmaze.world.gym.copies import Copies, blaming, parts_of
from distmaze.world.gym.tables import trusted_table
from distmaze.world.task import Task

DEFAULT_TIME_LIMIT = 200  # for environments that register none, and do not end by themselves
MAX_INPUTS = 2**15
_PROBED_STEPS, _REPEATED_STEPS, _LONGEST_SESSION = 1000, 100, 10_000


class NotImportedError(DistmazeError):
    pass


class GymFile(Schema):
    gym: str
    options: dict[str, Any] = Field(default_factory=dict)


class Probe(NamedTuple):
    """What random actions meet."""

    inputs: np.ndarray  # [steps, inputs]
    rewards: np.ndarray
    lengths: np.ndarray  # of the episodes that ended


@dataclass(frozen=True)
class GymTask:
    """An environment with no transition table: it can be stepped but not solved."""

    name: str
    spec: EnvSpec = field(repr=False)
    widths: np.ndarray = field(repr=False)  # [inputs] of each one's range; 0 for the units of a whole number
    actions: tuple[str, ...]
    description: str = ""
    text: str = ""
    limit_is_ours: bool = False  # neither the environment nor the user gave a time limit

    # With no model there is nothing exact to compare with.
    optimum = chance = floor = ceiling = float("nan")
    references, layout, hides_state, is_exact = References(), None, False, False

    @property
    def steps(self) -> int:
        return int(self.spec.max_episode_steps or 0)

    @property
    def inputs(self) -> int:
        return len(self.widths)

    def score(self, reward: float) -> float:
        return float("nan")

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "probe"}

    def _wander(self, steps: int, until_ended: bool = False) -> Probe:
        copies, actions = Copies(self.name, self.spec, 1, 0, native=False), np.random.default_rng(0).random((steps, 1))
        inputs, rewards, stops = (
            np.zeros((1 if until_ended else steps, 1, self.inputs), np.float32),
            np.zeros(steps),
            [-1],
        )
        for step, action in enumerate(actions * len(self.actions)):
            copies.show(inputs[step % len(inputs)])
            rewards[step : step + 1], _, over = copies.step(action)
            stops += [step + 1] * bool(over[0])
            if until_ended and len(stops) > 3 and step >= DEFAULT_TIME_LIMIT:
                break
        return Probe(inputs[:, 0], rewards, np.diff(stops) - 1)

    @cached_property
    def probe(self) -> Probe:
        return self._wander(_PROBED_STEPS)

    @cached_property
    def repeats(self) -> bool:
        """Whether one seed gives one course of events."""
        first, second = (self._wander(_REPEATED_STEPS) for _ in range(2))
        return all(map(np.array_equal, first, second, strict=True))

    def scaling(self) -> dict[str, np.ndarray]:
        """An input becomes (x - centre) / spread. The spread is what random actions meet, within limits."""
        seen, bounded = self.probe.inputs, self.widths < 1e6
        spread = np.maximum(2 * seen.std(axis=0), np.where(bounded, self.widths / 16, 0))
        spread = np.where((self.widths > 0) & (spread > 0), spread, np.maximum(np.abs(seen).max(axis=0), 1))
        return {"centre": seen.mean(axis=0), "spread": spread.astype(np.float32)}


def load_gym_task(file: GymFile, steps: int | None, may_import: bool = True) -> Task | GymTask:
    name, (module, _, identifier) = f"gym:{file.gym}", file.gym.rpartition(":")
    if not (may_import or identifier in gym.registry):
        remedy = f"`import {module}`" if module else "register it"
        raise NotImportedError(f"{name}: opening a folder runs no code that it names; {remedy} first, if you trust it")
    if module and may_import and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # as `python -m` has it, and the installed command does not
    with blaming(name), warnings.catch_warnings(action="ignore"):
        try:
            env = gym.make(file.gym if may_import else identifier, disable_env_checker=True, **file.options)
        except (gym.error.Error, ImportError) as error:
            raise DistmazeError(f"{name}: Gymnasium cannot make it ({error}); check its id and options") from error
        # As it was registered: the made one's spec would try to rebuild whatever wrappers its entry point put on.
        spec = gym.spec(env.unwrapped.spec.id if env.unwrapped.spec else identifier)
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    with closing(env), blaming(name):
        steps, acts = steps or spec.max_episode_steps, env.action_space
        if not isinstance(acts, spaces.Discrete):
            raise DistmazeError(f"{name}: its action space {acts} is not supported; use one that is Discrete")
        text = tomli_w.dumps(file.model_dump(exclude_defaults=True))
        if table := trusted_table(name, env, steps or DEFAULT_TIME_LIMIT):
            return replace(table, text=text)
        with at(name):
            widths = _widths(env.observation_space)
    options = spec.kwargs | file.options
    spec = replace(spec, entry_point=creator, kwargs=options, max_episode_steps=steps)  # type: ignore[arg-type]
    task = GymTask(
        name, spec, widths, tuple(str(acts.start + n) for n in range(acts.n)), text=text, limit_is_ours=not steps
    )
    if not steps:  # well past where its episodes end by themselves, if they do
        steps = max(
            DEFAULT_TIME_LIMIT, 10 * int(task._wander(_LONGEST_SESSION, until_ended=True).lengths.max(initial=0))
        )
    return replace(task, spec=replace(spec, max_episode_steps=steps))


def _widths(space: gym.Space) -> np.ndarray:
    parts = parts_of(space)
    if not 0 < (count := parts[-1][2].stop if parts else 0) <= MAX_INPUTS:
        raise DistmazeError(
            f"it shows {count:,} numbers, and the limit is 1 to {MAX_INPUTS:,}; shrink it with a wrapper"
        )
    widths = np.zeros(count)
    for _, one, place in parts:
        widths[place] = (one.high.astype(float) - one.low).ravel() if isinstance(one, spaces.Box) else 0
    return widths
