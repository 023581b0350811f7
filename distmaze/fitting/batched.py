"""A faster replay, for the search: many values of the parameters in one compiled call.

The rule is started once, and its state is saved. For each point of the search, that state is put back and the
point's parameters are passed in. One rule serves all of an animal's tasks, and its offers are changed between them.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from distmaze.agents.control import ControlRule
from distmaze.agents.learner import Learner
from distmaze.agents.rule import Rule
from distmaze.agents.running import lifecycle, loops
from distmaze.agents.running.lifecycle import Streams
from distmaze.agents.running.record import WholeRecord, is_own
from distmaze.fitting.models import Model
from distmaze.fitting.replay import Stretch, offers_in
from distmaze.jit import bind, kernel, uncached_kernel
from distmaze.world.task import Names

_streams_of = cache(Streams.from_seed)


class OfferChanges(NamedTuple):
    """Changes in what is offered. Each array has an entry per change, in order."""

    step: np.ndarray  # the first step to which it applies
    seen: np.ndarray
    offered: np.ndarray  # [changes, actions]


@kernel
def _replay_each(
    rule: Any,
    state: np.ndarray,
    start: np.ndarray,
    changes: OfferChanges,
    steps: loops.Steps,
    scored: np.ndarray,
    parameters: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Fill `chances` [points, scored choices], for `parameters` [points, parameters].

    `state` is all of the rule's memory, and `start` is what that holds before any experience.
    """
    for point in range(len(parameters)):
        for word in range(len(state)):
            state[word] = start[word]
        rule.apply_parameters(parameters[point])

        first_step = 0
        choice = 0
        for change in range(len(changes.step) + 1):
            is_last = change == len(changes.step)
            stop = len(scored) if is_last else changes.step[change]
            for step in range(first_step, stop):
                acting = rule.acting_chances(steps.seen[step])
                if scored[step]:
                    chances[point, choice] = acting[steps.action[step]]
                    choice += 1
                loops.take_in(rule, steps, step)
            if not is_last:
                rule.apply_offers(changes.seen[change], changes.offered[change])
            first_step = stop


class BatchedReplay:
    """The probability of each of an animal's scored choices, for many values of a model's free parameters."""

    def __init__(self, model: Model, learner: Learner, stretches: Sequence[Stretch], scored: np.ndarray) -> None:
        """`learner` is the model's template, in the first stretch's task. Its rule must be compiled."""
        learner = _in_all_tasks(learner, stretches).restarted({}, 0)
        self._family = type(learner.rule)
        self._choices = int(scored.sum())
        self._names = list(learner.parameters)
        self._usual = np.array(list(learner.parameters.values()))
        self._free_columns = [self._names.index(name) for name in model.free]
        self._extremes = self._all_parameters(np.array([model.low, model.high]))
        self._about_task = lifecycle.given_to(learner.placement.view) | lifecycle.FOR_FITTING

        # A user's `start` may do anything with a parameter, so it is run for each point.
        declared = self._family.parameters_in(learner.task.actions)
        self._starts_each_point = is_own(self._family) or any(declared[name].constant for name in model.free)
        self._seed_of_start: int | None = None

        learner.rule.expect_parameters(self._extremes)
        self._record = WholeRecord(learner.rule)
        self._start = self._record.words.copy()
        changes = _offer_changes(stretches, learner.placement.known.observations)
        columns = zip(*(stretch.steps for stretch in stretches), strict=True)
        steps = loops.Steps(*map(np.concatenate, columns))
        loop = uncached_kernel(_replay_each) if is_own(self._family) else _replay_each
        self._replay_each = bind(loop, self._record.handle, self._record.words, self._start, changes, steps, scored)

    def __call__(self, values: np.ndarray, seed: int) -> np.ndarray:
        """[points, scored choices] for `values` [points, free parameters]. `seed` is for a rule that draws numbers."""
        rows = self._all_parameters(values)
        chances = np.empty((len(rows), self._choices))
        if self._starts_each_point:
            unchanged = np.full((1, rows.shape[1]), np.nan)  # `start` has had the values, and may have altered them
            for point, row in enumerate(rows):
                self._save_start(self._started(row, seed))
                self._replay_each(unchanged, chances[point : point + 1])
            return chances
        if seed != self._seed_of_start:
            self._save_start(self._started(self._usual, seed))
            self._seed_of_start = seed
        self._replay_each(rows, chances)
        return chances

    def _all_parameters(self, values: np.ndarray) -> np.ndarray:
        rows = np.empty((len(values), len(self._usual)))
        rows[:] = self._usual
        rows[:, self._free_columns] = values
        return rows

    def _started(self, row: np.ndarray, seed: int) -> Rule:
        parameters = dict(zip(self._names, row.tolist(), strict=True))
        rule = lifecycle.start_rule(self._family, self._about_task, parameters, _streams_of(seed).copy())
        lifecycle.enter_task(rule, self._extremes)
        if isinstance(rule, ControlRule):
            rule.defer_forgetting(self._extremes)
        return rule

    def _save_start(self, rule: Rule) -> None:
        """Keep a rule's state as the one that each replay begins from."""
        self._record.load(rule)
        self._start[:] = self._record.words


def _in_all_tasks(learner: Learner, stretches: Sequence[Stretch]) -> Learner:
    """A learner that knows every observation, each with the offers that it had when it was first met."""
    distinct = {id(stretch.task.model.offered): stretch.task for stretch in stretches}
    tasks = list(distinct.values())
    there_and_back = [*tasks[1:], *reversed(tasks[:-1])]
    for task in there_and_back:
        learner = learner.placed_in(task)
    return learner


def _offer_changes(stretches: Sequence[Stretch], names: Names) -> OfferChanges:
    steps = []
    observations = []
    offers = []
    if len(stretches) > 1:
        present: dict[int, np.ndarray] = {}
        first_step = 0
        for stretch in stretches:
            for seen, offered in offers_in(stretch.task, names).items():
                if seen in present and (offered != present[seen]).any():
                    steps.append(first_step)
                    observations.append(seen)
                    offers.append(offered)
                present[seen] = offered
            first_step += len(stretch.steps.seen)
    actions = len(stretches[0].task.actions)
    return OfferChanges(
        step=np.array(steps, int),
        seen=np.array(observations, np.uint32),
        offered=np.array(offers, bool).reshape(-1, actions),
    )
