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
from distmaze.world.gym.copies import Copies, parts_of, reporting_failures
from distmaze.world.gym.tables import trusted_table
from distmaze.world.task import Task

DEFAULT_TIME_LIMIT = 200  # for environments that register none, and do not end by themselves
MAX_INPUTS = 2**15
# Steps of random actions: to see the inputs and rewards, to see whether a seed repeats, and to see episodes end.
_PROBED_STEPS = 1000
_REPEATED_STEPS = 100
_MOST_STEPS_TO_END = 10_000


class NotImportedError(DistmazeError):
    """A stored task names an environment whose module has not been imported."""


class GymFile(Schema):
    """The keys of a task file that names a Gymnasium environment."""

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
    references = References()
    layout = None
    hides_state = False
    is_exact = False

    @property
    def steps(self) -> int:
        """The episode's time limit."""
        return int(self.spec.max_episode_steps or 0)

    @property
    def inputs(self) -> int:
        """The number of input units that an observation fills."""
        return len(self.widths)

    def score(self, reward: float) -> float:
        """NaN, as there is no floor or ceiling to scale a reward by."""
        return float("nan")

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "probe"}

    @cached_property
    def probe(self) -> Probe:
        """What random actions meet, from a fixed seed."""
        return _act_at_random(self, _PROBED_STEPS)

    @cached_property
    def repeats(self) -> bool:
        """Whether the same seed gives the same observations and rewards."""
        first = _act_at_random(self, _REPEATED_STEPS)
        second = _act_at_random(self, _REPEATED_STEPS)
        return all(map(np.array_equal, first, second, strict=True))

    def scaling(self) -> dict[str, np.ndarray]:
        """An input becomes (x - centre) / spread. The spread is what random actions meet, within limits."""
        seen = self.probe.inputs
        is_bounded = self.widths < 1e6
        least_spread = np.where(is_bounded, self.widths / 16, 0)
        spread = np.maximum(2 * seen.std(axis=0), least_spread)
        fallback = np.maximum(np.abs(seen).max(axis=0), 1)  # for one-hot units, and inputs that never varied
        spread = np.where((self.widths > 0) & (spread > 0), spread, fallback)
        return {"centre": seen.mean(axis=0), "spread": spread.astype(np.float32)}


def _act_at_random(task: GymTask, steps: int, until_ended: bool = False) -> Probe:
    """Take random actions from a fixed seed. With `until_ended`, stop after a few episodes, and keep one input only."""
    copies = Copies(task.name, task.spec, count=1, seed=0, native=False)
    actions = np.random.default_rng(0).random((steps, 1)) * len(task.actions)
    inputs = np.zeros((1 if until_ended else steps, 1, task.inputs), np.float32)
    rewards = np.zeros(steps)
    lengths: list[int] = []
    episode_start = 0
    for step, action in enumerate(actions):
        copies.show(inputs[step % len(inputs)])
        reward, _, over = copies.step(action)
        rewards[step] = reward[0]
        if over[0]:
            lengths.append(step + 1 - episode_start)
            episode_start = step + 2  # the next step only resets
        if until_ended and len(lengths) >= 3 and step >= DEFAULT_TIME_LIMIT:
            break
    return Probe(inputs[:, 0], rewards, np.array(lengths, int))


def load_gym_task(file: GymFile, steps: int | None, may_import: bool = True) -> Task | GymTask:
    """The environment that `file` names: a `Task` if it has a transition table, and else a `GymTask`.

    `steps` replaces its time limit. Unless `may_import`, it must be registered already.
    """
    name = f"gym:{file.gym}"
    env, spec = _make(name, file, may_import)
    steps = steps or spec.max_episode_steps
    with closing(env), reporting_failures(name):
        space = env.action_space
        if not isinstance(space, spaces.Discrete):
            raise DistmazeError(f"{name}: its action space {space} is not supported; use one that is Discrete")
        text = tomli_w.dumps(file.model_dump(exclude_defaults=True))
        if table := trusted_table(name, env, steps or DEFAULT_TIME_LIMIT):
            return replace(table, text=text)
        with at(name):
            widths = _widths(env.observation_space)
    actions = tuple(str(space.start + number) for number in range(space.n))
    task = GymTask(name, replace(spec, max_episode_steps=steps), widths, actions, text=text, limit_is_ours=not steps)
    if steps:
        return task
    # The limit is well past where its episodes end by themselves, if they do.
    longest = int(_act_at_random(task, _MOST_STEPS_TO_END, until_ended=True).lengths.max(initial=0))
    return replace(task, spec=replace(spec, max_episode_steps=max(DEFAULT_TIME_LIMIT, 10 * longest)))


def _make(name: str, file: GymFile, may_import: bool) -> tuple[gym.Env, EnvSpec]:
    """One copy of the environment, and a spec from which any process can make more."""
    module, _, identifier = file.gym.rpartition(":")
    if not (may_import or identifier in gym.registry):
        remedy = f"`import {module}`" if module else "register it"
        raise NotImportedError(f"{name}: opening a folder runs no code that it names; {remedy} first, if you trust it")
    if module and may_import and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # as `python -m` has it, and the installed command does not
    with reporting_failures(name), warnings.catch_warnings(action="ignore"):
        try:
            env = gym.make(file.gym if may_import else identifier, disable_env_checker=True, **file.options)
        except (gym.error.Error, ImportError) as error:
            raise DistmazeError(f"{name}: Gymnasium cannot make it ({error}); check its id and options") from error
        # As it was registered: the made one's spec would try to rebuild whatever wrappers its entry point put on.
        spec = gym.spec(env.unwrapped.spec.id if env.unwrapped.spec else identifier)
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    return env, replace(spec, entry_point=creator, kwargs=spec.kwargs | file.options)  # type: ignore[arg-type]


def _widths(space: gym.Space) -> np.ndarray:
    """[inputs] the width of each one's range; 0 for the units of a whole number."""
    parts = parts_of(space)
    count = parts[-1].columns.stop if parts else 0
    if not 0 < count <= MAX_INPUTS:
        raise DistmazeError(
            f"it shows {count:,} numbers, and the limit is 1 to {MAX_INPUTS:,}; shrink it with a wrapper"
        )
    widths = np.zeros(count)
    for part in parts:
        if isinstance(part.space, spaces.Box):
            widths[part.columns] = (part.space.high.astype(float) - part.space.low).ravel()
    return widths
