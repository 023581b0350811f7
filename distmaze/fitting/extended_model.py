"""All that a fit asks of a model, beyond the three methods of ChoiceModel.

Learning rules and the recurrent network implement this themselves, since they replay every step and have intervals or
states of their own. Any other ChoiceModel is wrapped in a GuardedModel, which implements it for them.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from distmaze.agents.methods import Method
from distmaze.errors import DistmazeError
from distmaze.fitting.choice_model import ChoiceModel
from distmaze.fitting.choices import FullChoices
from distmaze.fitting.config import FitFile, ModelEntry
from distmaze.fitting.subjects import Subject
from distmaze.world.task import Task

State = dict[str, Any]  # what a model needs to be restored, as plain lists and numbers
LEAST_PROBABILITY = 1e-300


class FitContext(NamedTuple):
    """What a model may need to know of a fit before any job runs."""

    file: FitFile
    tasks: Sequence[Task]
    first_task: Task  # the first that pays and teaches, from which a rule's settings are derived
    reward_unit: float  # the size of the log's larger rewards
    examples: Sequence[Subject]  # on which to see which parameters matter
    notify: Callable[[str], None]


class Interval(NamedTuple):
    """An estimate, with the ends of its 95% interval if the model gives one."""

    estimate: float
    low: float | None = None
    high: float | None = None


class ExtendedModel(ChoiceModel):
    """A model as a fit holds it. The fit never changes this one, but fits copies of it.

    Attributes:
        label: its name in the tables.
        method: its class, as that is stored and sent to other machines.
        title: what the verdict calls it, if it is the benchmark.
        inert: parameters that were to be free but change nothing in this log, with the values that they keep.
        bases: for a benchmark, each animal's best other model, fitted to the same choices.
        converged: whether independent starts agreed on the fit; None if the model does not say.
        folds_converged: the same for every fold.
    """

    label: str
    method: Method
    title: str = "benchmark"
    inert: Mapping[str, float] = {}
    bases: Sequence[ExtendedModel] = ()
    converged: bool | None = None
    folds_converged: bool | None = None

    @classmethod
    def from_entry(cls, entry: ModelEntry, method: Method, context: FitContext) -> Self:
        """The model that a `[[model]]` of the config describes. By default it takes no settings."""
        refuse_keys(entry, ("set", "free", "ranges", "draw"), f"`{method.name}` has no parameters")
        model = cls()
        model.label = entry.label
        model.method = method
        return model

    @property
    def facts(self) -> list[Any]:
        """All that its results depend on, besides the data and the fit's own settings. It keys the model's jobs."""
        return [self.method.fingerprint]

    def fixed_values(self) -> dict[str, float]:
        """The parameters that are not fitted."""
        return {}

    def new(self, seed: int, bases: Sequence[ExtendedModel] = ()) -> Self:
        """A copy to fit."""
        model = copy(self)
        model.seed = seed
        model.bases = bases
        return model

    def refine(self, choices: FullChoices, fold_fits: Sequence[Self]) -> None:
        """Finish the fit to all the choices with what the folds do not need, such as intervals."""

    def check(self, choices: FullChoices) -> None:
        """Refuse the fitted model if its probabilities for these choices cannot be trusted."""

    def log_likelihoods(self, choices: FullChoices) -> np.ndarray:
        """[rows] the log probability of the action that was chosen. Only those of scored rows are used."""
        return log_probability_of_chosen(self.log_probabilities(choices), choices)

    def monte_carlo_error(self, choices: FullChoices) -> float:
        """The error of the summed log likelihood, where that is a mean over random draws."""
        return 0.0

    def step_signals(self, choices: FullChoices) -> Mapping[str, np.ndarray]:
        """The model's latent variables, with an entry for each step."""
        return {}

    def intervals(self) -> dict[str, Interval]:
        """Each of the fitted `parameters`."""
        return {name: Interval(value) for name, value in self.parameters.items()}

    def flags(self) -> dict[str, str]:
        """For each parameter whose estimate should not be relied on, the reason."""
        return {}

    def state(self) -> State:
        """What `restore` needs. It is kept in the journal."""
        return {}

    def restore(self, choices: FullChoices, state: State) -> Self:
        """Become again the model that was fitted to these choices. By default, fit it again."""
        return self.fit(choices)

    @property
    def can_simulate(self) -> bool:
        """Whether it defines `simulate`."""
        return type(self).simulate is not ChoiceModel.simulate

    @property
    def has_ranges(self) -> bool:
        """Whether `draw` can give a state with no fit to start from, as recovery with no log needs."""
        return False

    def draw(self, state: State | None, random: np.random.Generator) -> State:
        """The state of an animal to simulate for recovery, given a real animal's. By default it is the same."""
        return state or {}

    @property
    def is_hierarchical(self) -> bool:
        """Whether it defines `fit_population`."""
        return False

    def fit_population(self, choices: FullChoices, states: Sequence[State]) -> list[dict[str, Interval]]:
        """Each animal's parameters, given that all come from one population. `states` are their separate fits."""
        raise NotImplementedError


def log_probability_of_chosen(log_probabilities: np.ndarray, choices: FullChoices) -> np.ndarray:
    """[rows] from [rows, actions]. It has a floor, so that totals stay finite."""
    chosen = log_probabilities[np.arange(len(choices)), choices.action]
    return np.maximum(chosen, np.log(LEAST_PROBABILITY))


def refuse_keys(entry: ModelEntry, keys: Sequence[str], reason: str) -> None:
    """Refuse keys of a `[[model]]` that would have no effect."""
    for key in keys:
        if getattr(entry, key):
            raise DistmazeError(f"{reason}; leave out `{key}`")
