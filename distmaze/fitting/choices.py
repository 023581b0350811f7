"""Animals' trials as a choice model is given them: a row for each decision, and for each forced trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import log_softmax

from distmaze.fitting.subjects import Subject, all_observations
from distmaze.world.task import Task, matching

_BOOKKEEPING = ("row", "source", "line", "session_index")  # columns that say where a row is, and not what happened


class Animal(NamedTuple):
    """An animal's steps, together with the rows of the log that they came from."""

    subject: Subject
    table: pl.DataFrame  # a row for each trial
    trial: np.ndarray  # [steps] each one's row of `table`
    starts_session: np.ndarray  # [steps]

    @classmethod
    def of(cls, subject: Subject, log: pl.DataFrame) -> Animal:
        """`log` is sorted by `row`, and has all of its rows."""
        starts_trial = differs_from_previous(subject.row)
        table = log[subject.row[starts_trial]].drop(_BOOKKEEPING, strict=False)
        trial = starts_trial.cumsum() - 1
        session = table["session"].rle_id().to_numpy()[trial]
        return cls(subject, table, trial, differs_from_previous(session))


def alternatives_of(tasks: Sequence[Task]) -> np.ndarray:
    """The indices of the actions that are ever offered beside another. A poke that only starts a trial is not one."""
    offered = np.vstack([task.model.offered for task in tasks])
    at_decisions = offered[offered.sum(axis=1) > 1]
    return np.flatnonzero(at_decisions.any(axis=0))


def differs_from_previous(values: np.ndarray) -> np.ndarray:
    """Marks the first entry of each run of equal values."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


@dataclass(frozen=True, repr=False)
class Choices:
    """The decisions of one animal, or of all for a pooled model, in the order in which they were made.

    A decision is a step at which the task offers more than one action. Most tasks have one in each trial. A trial
    with no decision has one row too, which is not scored, for the first of `actions` that the animal had to take.

    Attributes:
        action: [rows] the action that was chosen, as its index in `actions`.
        reward: [rows] what was earned from then until the next decision or the end of the trial.
        scored: [rows] False for a forced choice, which is history for later ones but is not to be predicted.
        offered: [rows, actions] which actions were on offer.
        observation: [rows] what the animal saw, as its index in `observations`.
        starts_trial: [rows] True for the first row of a trial, or the first after held-out rows.
        starts_session: [rows] True for the first row of a session, or the first after held-out rows.
        animal: [rows] the animal, as its index in `animal_names`.
        table: a polars data frame that has, for each row, the log's columns for that trial.
        actions, observations, animal_names: the names for those indices. `actions` has only those that are ever
            offered at a decision.
    """

    action: np.ndarray
    reward: np.ndarray
    scored: np.ndarray
    offered: np.ndarray
    observation: np.ndarray
    starts_trial: np.ndarray
    starts_session: np.ndarray
    animal: np.ndarray
    table: pl.DataFrame
    actions: tuple[str, ...]
    observations: tuple[str, ...]
    animal_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return f"<Choices: {len(self):,} choices among {', '.join(self.actions)}>"

    def history(self, lags: int) -> np.ndarray:
        """[rows, lags * 2 * actions] a matrix of predictors, from the last `lags` rows of the session.

        For each lag, the latest first, there is a column for each action that is 1 if it was chosen, and then a column
        for each action that holds the reward if it was chosen. Lags from before the session's start are 0.
        """
        rows = np.arange(len(self))
        session_start = np.maximum.accumulate(np.where(self.starts_session, rows, 0))
        codes = history_codes(self.action, self.reward, len(self.actions))
        history = np.zeros((len(self), lags, codes.shape[1]))
        for lag in range(1, lags + 1):
            later = np.flatnonzero(rows - lag >= session_start)
            history[later, lag - 1] = codes[later - lag]
        return history.reshape(len(self), lags * codes.shape[1])

    def log_softmax(self, scores: np.ndarray) -> np.ndarray:
        """Log probabilities from scores [rows, actions] or [actions], among the actions on offer at each row."""
        return log_softmax(np.where(self.offered, scores, -np.inf), axis=1)

    def take(self, rows: np.ndarray) -> Choices:
        """A copy of the rows with these indices. Where rows are skipped, history starts anew."""
        follows_a_gap = np.diff(rows, prepend=-2) != 1
        return Choices(
            action=self.action[rows],
            reward=self.reward[rows],
            scored=self.scored[rows],
            offered=self.offered[rows],
            observation=self.observation[rows],
            starts_trial=self.starts_trial[rows] | follows_a_gap,
            starts_session=self.starts_session[rows] | follows_a_gap,
            animal=self.animal[rows],
            table=self.table[rows],
            actions=self.actions,
            observations=self.observations,
            animal_names=self.animal_names,
        )


def history_codes(action: np.ndarray, reward: np.ndarray, actions: int) -> np.ndarray:
    """[decisions, 2 * actions] what each decision adds to a history: its action, and its action times its reward."""
    chosen = np.eye(actions)[action]
    return np.hstack([chosen, chosen * reward[:, None]])


@dataclass(frozen=True, repr=False)
class FullChoices(Choices):
    """Choices with all that lies behind them: every step, the tasks and the folds. A user's model never gets these.

    The rows of the held-out fold are present but not `scored`, because a learning rule must still learn from them.
    """

    animals: Sequence[Animal]
    tasks: Sequence[Task]
    alternatives: np.ndarray  # for each of `actions`, its index among all of the tasks' actions
    is_row: np.ndarray  # [steps] which of the animals' steps are rows
    phase: np.ndarray  # [rows] its number among the animal's phases
    fold: np.ndarray  # [rows]
    held_out_fold: int | None = None
    cache: dict[Any, Any] = field(default_factory=dict)  # for work that the folds can share

    @classmethod
    def of(cls, animals: Sequence[Animal], tasks: Sequence[Task]) -> FullChoices:
        """These animals' decisions, one animal after another."""
        subjects = [animal.subject for animal in animals]
        observations = all_observations(tasks)
        offered = np.zeros((len(tasks), len(observations), len(tasks[0].actions)), bool)
        for number, task in enumerate(tasks):
            offered[number, matching(task.observation_names, observations)] = task.model.offered

        alternatives = alternatives_of(tasks)
        row_steps = [_steps_with_rows(animal, alternatives) for animal in animals]
        is_row = np.concatenate(row_steps)

        def of_rows(by_animal: list[np.ndarray]) -> np.ndarray:
            return np.concatenate(by_animal)[is_row]

        observation = of_rows([subject.steps.seen for subject in subjects]).astype(int)
        action = of_rows([subject.steps.action for subject in subjects]).astype(int)
        task_number = of_rows([subject.task for subject in subjects])
        trial = of_rows([animal.trial for animal in animals])
        session = of_rows([animal.starts_session.cumsum() for animal in animals])
        animal_number = np.repeat(np.arange(len(animals)), [own.sum() for own in row_steps])
        starts_animal = differs_from_previous(animal_number)
        return cls(
            action=alternatives.searchsorted(action),
            reward=np.concatenate(list(map(_rewards_of_rows, animals, row_steps, strict=True))),
            scored=of_rows([subject.scored for subject in subjects]),
            offered=offered[task_number, observation][:, alternatives],
            observation=observation,
            starts_trial=starts_animal | differs_from_previous(trial),
            starts_session=starts_animal | differs_from_previous(session),
            animal=animal_number,
            table=pl.concat(animal.table[animal.trial[own]] for animal, own in zip(animals, row_steps, strict=True)),
            actions=tuple(tasks[0].actions[number] for number in alternatives),
            observations=tuple("/".join(map(str, labels)) for labels in observations),
            animal_names=tuple(subject.name for subject in subjects),
            animals=animals,
            tasks=tasks,
            alternatives=alternatives,
            is_row=is_row,
            phase=of_rows([subject.phase for subject in subjects]),
            fold=of_rows([subject.fold for subject in subjects]),
        )

    def holding_out(self, fold: int) -> FullChoices:
        """The same rows, of which those in this fold are no longer scored."""
        return replace(self, scored=self.scored & (self.fold != fold), held_out_fold=fold)

    def of_animal(self, number: int) -> FullChoices:
        """One animal's rows, with the same fold held out."""
        if ("animal", number) not in self.cache:
            self.cache["animal", number] = FullChoices.of([self.animals[number]], self.tasks)
        own = self.cache["animal", number]
        return own if self.held_out_fold is None else own.holding_out(self.held_out_fold)

    def at_every_step(self, probabilities: np.ndarray) -> np.ndarray:
        """[steps, all of the tasks' actions] from [rows, actions]. An action with no alternative has probability 1."""
        taken = np.concatenate([animal.subject.steps.action for animal in self.animals])
        by_step = np.zeros((len(taken), len(self.tasks[0].actions)))
        by_step[np.arange(len(taken)), taken] = 1
        by_step[np.ix_(self.is_row, self.alternatives)] = probabilities
        return by_step

    def at_rows(self, by_step: np.ndarray) -> np.ndarray:
        """[rows, actions] from [steps, all of the tasks' actions]."""
        return by_step[np.ix_(self.is_row, self.alternatives)]


def _steps_with_rows(animal: Animal, alternatives: np.ndarray) -> np.ndarray:
    """Marks each decision and, in a trial that has none, the first step that takes one of `alternatives`."""
    is_row = animal.subject.free.copy()
    in_forced_trial = ~np.isin(animal.trial, animal.trial[is_row])
    forced_steps = np.flatnonzero(in_forced_trial & np.isin(animal.subject.steps.action, alternatives))
    is_first = differs_from_previous(animal.trial[forced_steps])
    is_row[forced_steps[is_first]] = True
    return is_row


def _rewards_of_rows(animal: Animal, is_row: np.ndarray) -> np.ndarray:
    """For each row, the rewards from its step until the next row or the next trial."""
    starts = np.flatnonzero(is_row | differs_from_previous(animal.trial))
    totals = np.add.reduceat(animal.subject.steps.reward, starts)
    return totals[is_row[starts]]
