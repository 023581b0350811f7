"""Any learning rule as a choice model, fitted by maximum likelihood."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from distmaze.agents.learner import Learner
from distmaze.agents.methods import Method
from distmaze.agents.running.loops import Steps
from distmaze.fitting import hierarchy
from distmaze.fitting.choices import Choices, FullChoices
from distmaze.fitting.config import ModelEntry
from distmaze.fitting.estimation import estimate, finished_search
from distmaze.fitting.extended_model import ExtendedModel, FitContext, Interval, State
from distmaze.fitting.inert import without_inert
from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.models import Model, make_model
from distmaze.fitting.replay import Replayed
from distmaze.fitting.simulation import Block, Simulation, Step
from distmaze.world.task import matching

_MISSED_BY = 0.1  # the log likelihood by which another peak must beat a fold's own, to show that it missed its maximum
_WIDE_INTERVAL = 0.6  # the share of its range past which an interval does not pin a parameter down
_AT_BOUND = 1e-6  # as a share of the range


class RuleModel(ExtendedModel):
    """The rule is taken through all of an animal's steps, as the animal learned from all. Only scoring is held out.

    Attributes:
        rule: the rule, with its free parameters and their ranges.
        starts: how many independent starts must agree on a maximum.
        values: the free parameters' values, once it is fitted.
    """

    def __init__(self, rule: Model, starts: int) -> None:
        self.label = rule.name
        self.method = rule.method
        self.rule = rule
        self.starts = starts
        self.values = rule.usual
        self.parameter_count = len(rule.free)
        self.inert = {name: float(rule.settings.tabular[name.lower()]) for name in rule.inert}

    @classmethod
    def from_entry(cls, entry: ModelEntry, method: Method, context: FitContext) -> Self:
        """The entry's rule, without the parameters that can change nothing in this log."""
        rule = make_model(entry, context.tasks, context.first_task, context.reward_unit, context.file.seed)
        why_slow = rule.template(context.tasks[0]).why_slow
        if why_slow:
            context.notify(f"{entry.label} runs as plain Python, about a thousand times slower: {why_slow}.")
        # This also compiles the rule's loops, so that this machine's Ray processes find them ready.
        return cls(without_inert(rule, context.tasks, context.examples), context.file.starts)

    @property
    def facts(self) -> list[Any]:
        """Its text, its fixed values, and its free parameters with their ranges."""
        rule = self.rule
        ranges = np.array([rule.low, rule.high, rule.usual]).tolist()
        return [rule.method.fingerprint, rule.fixed_values(), list(rule.free), ranges]

    def fixed_values(self) -> dict[str, float]:
        """Every parameter that is not free, whether it was set or derived."""
        return self.rule.fixed_values()

    def _set_values(self, values: np.ndarray) -> None:
        self.values = values
        self.parameters = dict(zip(self.rule.free, values.tolist(), strict=True))

    def _likelihood(self, choices: Choices) -> Likelihood:
        assert isinstance(choices, FullChoices)
        key = ("likelihood", self.label)
        if key not in choices.cache:
            (animal,) = choices.animals
            choices.cache[key] = Likelihood(self.rule, choices.tasks, animal.subject)
        return choices.cache[key]

    def _replay(self, choices: Choices) -> Replayed:
        assert isinstance(choices, FullChoices)
        key = ("replay", self.label, self.values.tobytes())
        if key not in choices.cache:
            choices.cache[key] = self._likelihood(choices).replay(self.values)
        return choices.cache[key]

    def fit(self, choices: Choices) -> Self:
        """Search for the maximum.

        Each fold has a whole search of its own. To start from another fold's peak would let the held-out choices
        pick among the peaks.
        """
        assert isinstance(choices, FullChoices)
        likelihood = self._likelihood(choices)
        if choices.held_out_fold is None:
            self._search = finished_search(likelihood, self.starts, self.seed)
        else:
            subject = likelihood.subject
            self._trained_on = choices.scored[subject.scored[choices.is_row]]
            seed = self.seed + 1 + choices.held_out_fold
            self._search = finished_search(likelihood, self.starts, seed, self._trained_on)
        self._set_values(self._search.best.values)
        self._bounds = np.column_stack([self.rule.low, self.rule.high])
        self.converged = self._search.agreed
        return self

    def refine(self, choices: FullChoices, fold_fits: Sequence[Self]) -> None:
        """Climb from the folds' peaks too, since nothing is held out now, and find the intervals."""
        likelihood = self._likelihood(choices)
        fold_values = [fold.values for fold in fold_fits]
        found = estimate(likelihood, self.starts, self.seed, fold_values, self._search)
        self._set_values(found.peak.values)
        self._bounds = found.intervals
        self.converged = found.agreed

        logs_at_peaks = likelihood(np.array([*fold_values, self.values]))
        self.folds_converged = all(fold.converged and fold.is_best_among(logs_at_peaks) for fold in fold_fits)

    def is_best_among(self, logs: np.ndarray) -> bool:
        """Whether this fold's peak fits its training choices as well as any row of `logs` [points, choices]."""
        best_known = logs[:, self._trained_on].sum(axis=1).max()
        return bool(self._search.best.height > best_known - _MISSED_BY)

    def log_probabilities(self, choices: Choices) -> np.ndarray:
        """Those on which the rule would have acted. For a rule that draws random numbers, their mean over draws."""
        assert isinstance(choices, FullChoices)
        with np.errstate(divide="ignore"):
            return np.log(choices.at_rows(self._replay(choices).chances))

    def log_likelihoods(self, choices: FullChoices) -> np.ndarray:
        """As the search computes them, so a choice that every random draw rules out keeps a small probability."""
        likelihood = self._likelihood(choices)
        subject = likelihood.subject
        logs, _ = likelihood.reported(self.values)
        by_row = np.zeros(len(choices))
        by_row[subject.scored[choices.is_row]] = logs
        return by_row

    def monte_carlo_error(self, choices: FullChoices) -> float:
        """Zero unless the rule draws random numbers."""
        _, error = self._likelihood(choices).reported(self.values)
        return error

    def step_signals(self, choices: FullChoices) -> Mapping[str, np.ndarray]:
        """The rule's `value` and `td_error`."""
        return self._replay(choices).signals

    def intervals(self) -> dict[str, Interval]:
        """From the profile likelihood."""
        bounds = dict(zip(self.rule.free, self._bounds.tolist(), strict=True))
        return {name: Interval(value, *bounds[name]) for name, value in self.parameters.items()}

    def flags(self) -> dict[str, str]:
        """Empty text for a parameter that is well estimated."""
        return {name: self._flag(number) for number, name in enumerate(self.rule.free)}

    def _flag(self, number: int) -> str:
        value = self.values[number]
        interval_low, interval_high = self._bounds[number]
        low, high = self.rule.low[number], self.rule.high[number]
        if not self.converged:
            return "starts disagree"
        if interval_high - interval_low > _WIDE_INTERVAL * (high - low):
            return "not pinned down"
        if min(value - low, high - value) < _AT_BOUND * (high - low):
            return "at its bound"
        return ""

    def state(self) -> State:
        """The values, and the bounds within which they are known to lie."""
        return {"values": self.values.tolist(), "bounds": self._bounds.tolist()}

    def restore(self, choices: FullChoices, state: State) -> Self:
        """Take the stored values."""
        self._set_values(np.array(state["values"], float))
        return self

    @property
    def has_ranges(self) -> bool:
        """Every free parameter has one."""
        return True

    def draw(self, state: State | None, random: np.random.Generator) -> State:
        """Values from within the animal's intervals, or with no animal within the ranges, unless `draw` says how."""
        low, high = self.rule.low, self.rule.high
        if state is not None:
            low, high = np.reshape(state["bounds"], (-1, 2)).T
        uniform = np.array(random.uniform(low, high))
        return {"values": self.rule.drawn(random, uniform).tolist()}

    @property
    def is_hierarchical(self) -> bool:
        """Whether it has free parameters."""
        return bool(self.rule.free)

    def fit_population(self, choices: FullChoices, states: Sequence[State]) -> list[dict[str, Interval]]:
        """Posterior medians, with central 95% intervals."""
        estimates = np.array([state["values"] for state in states])
        likelihoods = [Likelihood(self.rule, choices.tasks, animal.subject) for animal in choices.animals]
        for likelihood, values in zip(likelihoods, estimates, strict=True):
            likelihood.confirm(values)
        posterior = hierarchy.fit_together(likelihoods, self.rule.low, self.rule.high, estimates, self.seed)

        by_animal = []
        for medians, lows, highs in zip(*(part.tolist() for part in posterior), strict=True):
            intervals = map(Interval, medians, lows, highs, strict=True)
            by_animal.append(dict(zip(self.rule.free, intervals, strict=True)))
        return by_animal

    def simulate(self, simulation: Simulation) -> None:
        """Let the rule do the task. It runs in its compiled loop, unless another model corrects each decision."""
        if simulation.correction is None:
            self._simulate_compiled(simulation)
        else:
            self._simulate_by_decision(simulation)

    def _simulate_compiled(self, simulation: Simulation) -> None:
        learner = self.rule.learner(simulation.block.task, self.values, simulation.seed)
        for number, block in enumerate(simulation.blocks):
            if number > 0:
                learner = learner.placed_in(block.task)
            learner.rule.learns = block.teaches
            episodes = [learner.logged(learner.steps + limit, learner.episodes + 1) for limit in block.limits]
            steps = np.concatenate(episodes)
            simulation.finish_block(steps["outcome"], steps["step"])

    def _simulate_by_decision(self, simulation: Simulation) -> None:
        learner = self.rule.learner(simulation.block.task, self.values, simulation.seed)
        follower = _Follower(learner, simulation)
        for decision in simulation:
            follower.catch_up()
            probabilities = follower.probabilities(decision.observation)
            simulation.choose(probabilities[simulation.alternatives])


class _Follower:
    """A learner that is taken through a simulation's steps as they happen."""

    def __init__(self, learner: Learner, simulation: Simulation) -> None:
        self._simulation = simulation
        self._learner = learner
        self._block = simulation.block
        self._own_number = matching(simulation.observation_names, learner.placement.known.observations)
        self._steps_learned = 0

    def catch_up(self) -> None:
        """Learn from the steps since the last decision."""
        for step in self._simulation.steps[self._steps_learned :]:
            self._enter(step.block)
            self._learner.replay_steps(self._as_steps(step))
        self._steps_learned = len(self._simulation.steps)
        self._enter(self._simulation.block)

    def probabilities(self, observation: int) -> np.ndarray:
        """Those on which it would now act."""
        return self._learner.chances_at(int(self._own_number[observation]))

    def _enter(self, block: Block) -> None:
        if block is not self._block:
            self._block = block
            self._learner = self._learner.placed_in(block.task)
            self._own_number = matching(self._simulation.observation_names, self._learner.placement.known.observations)

    def _as_steps(self, step: Step) -> Steps:
        return Steps(
            seen=np.array([self._own_number[step.observation]], np.uint32),
            action=np.array([step.action], np.uint64),
            reward=np.array([step.reward]),
            following=np.array([self._own_number[step.following]], np.uint32),
            ended=np.array([step.ended]),
            ends_trial=np.array([step.ends_trial]),
            last=np.array([step.ends_episode]),
            teaches=np.array([step.block.teaches]),
        )
