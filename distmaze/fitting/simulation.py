"""The task, set up for a fitted model to do in an animal's place: for as many sessions, and as long."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.fitting.choices import Animal, alternatives_of, history_codes
from distmaze.fitting.subjects import all_observations
from distmaze.world.model import sample_drifting, sample_outcome
from distmaze.world.task import Task, matching
from distmaze.world.trials import Log, TrialReader

SUM_TOLERANCE = 1e-4  # by which probabilities may miss a total of 1, as they do in single precision


class Block(NamedTuple):
    """Consecutive episodes in one task, in all of which the animal could learn, or in none."""

    task_number: int  # among the fit's tasks
    task: Task
    teaches: bool
    limits: list[int]  # the most steps that each episode may take
    starts_session: list[bool]  # for each episode


class SimulatedBlock(NamedTuple):
    """What a model did in one block."""

    task_number: int
    teaches: bool
    log: Log


class Decision(NamedTuple):
    """What the simulated animal faces. `starts_session` is True for a session's first decision."""

    observation: int
    offered: np.ndarray  # [actions]
    starts_session: bool
    forced_before: tuple[Result, ...]  # the session's trials since the last decision that had no decision themselves


class Result(NamedTuple):
    """What came of a decision. `notes` has whatever the task noted, such as the `outcome`."""

    action: int
    reward: float
    notes: dict[str, str]


class Step(NamedTuple):
    """One step of a simulation, whether or not it was a decision. It counts all of the task's actions."""

    block: Block
    observation: int
    probabilities: np.ndarray  # the model's own, before any correction
    action: int
    reward: float
    following: int
    ended: bool
    ends_trial: bool
    ends_episode: bool


def blocks_like(animal: Animal, tasks: Sequence[Task]) -> list[Block]:
    """The animal's episodes. One that the task never ends lasts as many steps as the animal's did."""
    subject = animal.subject
    last_steps = np.flatnonzero(subject.steps.last)
    lengths = np.diff(last_steps, prepend=-1)
    starts_session = animal.starts_session[last_steps - lengths + 1]
    task_numbers = subject.task[last_steps]
    teaches = subject.steps.teaches[last_steps]
    changes = (task_numbers[1:] != task_numbers[:-1]) | (teaches[1:] != teaches[:-1])

    blocks = []
    for episodes in np.split(np.arange(len(last_steps)), np.flatnonzero(changes) + 1):
        number = int(task_numbers[episodes[0]])
        task = tasks[number]
        if task.model.ends.any():
            limits = [task.steps] * len(episodes)
        else:
            limits = lengths[episodes].tolist()
            task = replace(task, model=task.model._replace(steps=int(lengths.max())))
        blocks.append(Block(number, task, bool(teaches[episodes[0]]), limits, starts_session[episodes].tolist()))
    return blocks


class Simulation:
    """One simulated animal's sessions, which a choice model plays one decision at a time.

        for decision in simulation:
            result = simulation.choose(probabilities)

    Attributes:
        animal: the name of the real animal whose sessions these are.
        actions: the names of the actions, as in `Choices`.
        alternatives: the index of each of those among all of the task's actions.
        seed: for any random numbers that the model draws itself.
        steps: every step so far, for a model that learns from those with no alternative too.
        correction: if set, it changes each decision's probabilities, which it gets for all of the task's actions.
            A model that builds on another sets it.
    """

    def __init__(self, like: Animal, tasks: Sequence[Task], seed: int) -> None:
        self.animal = like.subject.name
        self.alternatives = alternatives_of(tasks)
        self.actions = tuple(tasks[0].actions[number] for number in self.alternatives)
        self.seed = seed
        self.blocks = blocks_like(like, tasks)
        self.finished_blocks: list[SimulatedBlock] = []
        self.steps: list[Step] = []
        self.correction: Callable[[Decision, np.ndarray], np.ndarray] | None = None
        self._tasks = tasks
        self._random = np.random.default_rng(seed)
        self._session: list[Result] = []  # the rows of the present session, as `Choices` would have them
        self._result: Result | None = None  # of the last decision
        self._decision: Decision | None = None  # the one that awaits a choice
        self._player: Generator[Decision, np.ndarray] | None = None

    @cached_property
    def observation_names(self) -> tuple[tuple[str, ...], ...]:
        """The labels of each observation, as they are numbered in decisions and steps."""
        return all_observations(self._tasks)

    @property
    def is_finished(self) -> bool:
        """Whether every session has been played."""
        return len(self.finished_blocks) == len(self.blocks)

    @property
    def block(self) -> Block:
        """The block that is being played."""
        return self.blocks[len(self.finished_blocks)]

    def __iter__(self) -> Iterator[Decision]:
        if self._player is None:
            self._player = self._play()
            self._decision = next(self._player, None)
        while (decision := self._decision) is not None:
            yield decision
            if self._decision is decision:
                raise DistmazeError("`simulate` passed over a decision; call choose once for each")

    def history(self, lags: int) -> np.ndarray:
        """[1, lags * 2 * actions] the present decision's row of `Choices.history`."""
        latest_first = self._session[: -lags - 1 : -1]
        actions = np.array([result.action for result in latest_first], int)
        rewards = np.array([result.reward for result in latest_first], float)
        history = np.zeros((lags, 2 * len(self.actions)))
        history[: len(latest_first)] = history_codes(actions, rewards, len(self.actions))
        return history.reshape(1, -1)

    def choose(self, probabilities: np.ndarray) -> Result:
        """Draw an action, take it, and go on to the next decision.

        Args:
            probabilities: one for each action. Those of the actions on offer must sum to 1.

        Returns:
            The `action` that was drawn, its `reward`, and the task's `notes`.
        """
        if self._player is None or self._decision is None:
            raise DistmazeError("no decision awaits a choice; call choose within `for decision in simulation:`")
        checked = _checked(probabilities, self._decision.offered)
        try:
            self._decision = self._player.send(checked)
        except StopIteration:
            self._decision = None
        assert self._result is not None
        return self._result

    def finish_block(self, outcomes: np.ndarray, clock: np.ndarray) -> None:
        """Record the present block: for each step, the number of its outcome, and its number within its episode."""
        block = self.block
        log = Log.of(outcomes, clock, block.task.model.ends_trial)
        self.finished_blocks.append(SimulatedBlock(block.task_number, block.teaches, log))

    def _play(self) -> Generator[Decision, np.ndarray]:
        """Yields each decision, and is sent the model's probabilities for it."""
        is_first_decision = True
        forced: list[Result] = []
        for block in self.blocks:
            apparatus = _Apparatus(block, self.observation_names, self._random)
            for limit, starts_session in zip(block.limits, block.starts_session, strict=True):
                if starts_session:
                    is_first_decision = True
                    forced.clear()
                    self._session.clear()
                apparatus.start_episode(limit)
                has_decided = False  # in this trial
                result = None  # of the trial's latest decision or, until it has one, of its first forced choice
                while not apparatus.episode_is_over:
                    offered = apparatus.offered
                    if offered.sum() > 1:
                        on_offer = offered[self.alternatives]
                        decision = Decision(apparatus.observation, on_offer, is_first_decision, tuple(forced))
                        probabilities = np.zeros(len(offered))
                        probabilities[self.alternatives] = yield decision
                        action = self._draw(decision, probabilities)
                        result = self._new_result(action)
                        self._session.append(result)
                        is_first_decision = False
                        has_decided = True
                        forced.clear()
                    else:
                        probabilities = offered.astype(float)
                        action = int(offered.argmax())
                        if result is None and action in self.alternatives:
                            result = self._new_result(action)

                    step = apparatus.take(action, probabilities)
                    self.steps.append(step)
                    if result is None:
                        continue
                    result = Result(result.action, result.reward + step.reward, apparatus.last_notes() | result.notes)
                    if has_decided:
                        self._session[-1] = result
                        self._result = result
                    if step.ends_trial or step.ends_episode:
                        if not has_decided:
                            self._session.append(result)
                            forced.append(result)
                        has_decided = False
                        result = None
            self.finish_block(np.array(apparatus.outcomes), np.array(apparatus.clock))

    def _new_result(self, action: int) -> Result:
        return Result(int(self.alternatives.searchsorted(action)), 0.0, {})

    def _draw(self, decision: Decision, probabilities: np.ndarray) -> int:
        if self.correction:
            probabilities = self.correction(decision, probabilities)
        cumulative = probabilities.cumsum()
        return int(cumulative.searchsorted(self._random.random() * cumulative[-1], "right"))


def _checked(probabilities: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """With 0 for the actions that are not on offer."""
    given = np.asarray(probabilities, float).ravel()
    if given.shape != offered.shape:
        raise DistmazeError(f"`choose` needs {offered.size} probabilities, one per action, and not {given.size}")
    on_offer = np.where(offered, given, 0.0)
    if not (on_offer.min() >= 0 and abs(on_offer.sum() - 1) <= SUM_TOLERANCE):
        raise DistmazeError(
            f"`choose` was given {given.round(4).tolist()}; the probabilities of the actions on offer must be at "
            "least 0, and sum to 1"
        )
    return on_offer


class _Apparatus:
    """One block's task, stepped from Python. It keeps the `outcomes` and the `clock` of all its steps."""

    def __init__(self, block: Block, observation_names: Sequence[tuple], random: np.random.Generator) -> None:
        self.outcomes: list[int] = []
        self.clock: list[int] = []
        self.episode_is_over = True
        self._block = block
        self._model = block.task.model
        self._notes = TrialReader(block.task).notes
        self._overall_number = matching(block.task.observation_names, observation_names)
        self._random = random
        self._drift = np.zeros(len(self._model.drift))

    def start_episode(self, limit: int) -> None:
        start_row = self._model.states * self._model.actions
        self._state = int(self._model.state[self._sample(start_row)])
        self._time = 0
        self._limit = limit
        self.episode_is_over = False

    @property
    def observation(self) -> int:
        return int(self._overall_number[self._model.observation[self._state]])

    @property
    def offered(self) -> np.ndarray:
        return self._model.offered[self._model.observation[self._state]]

    def take(self, action: int, probabilities: np.ndarray) -> Step:
        model = self._model
        observation = self.observation
        if len(self._drift):
            bits = int(self._random.integers(2**63))
            outcome = sample_drifting(model, self._drift, self._time == 0, self._state, action, bits)
        else:
            outcome = self._sample(self._state * model.actions + action)
        self.outcomes.append(outcome)
        self.clock.append(self._time)

        self._state = int(model.state[outcome])
        self._time += 1
        ended = bool(model.ends[outcome])
        self.episode_is_over = ended or self._time >= self._limit
        return Step(
            block=self._block,
            observation=observation,
            probabilities=probabilities,
            action=action,
            reward=float(model.reward[outcome]),
            following=self.observation,
            ended=ended,
            ends_trial=bool(model.ends_trial[outcome]),
            ends_episode=self.episode_is_over,
        )

    def last_notes(self) -> dict[str, str]:
        outcome = self.outcomes[-1]
        return {name: note.names[note.value[outcome]] for name, note in self._notes.items() if note.value[outcome] >= 0}

    def _sample(self, row: int) -> int:
        bits = int(self._random.integers(2**32))
        return sample_outcome(self._model.first, self._model.keep, self._model.alias, row, bits)
