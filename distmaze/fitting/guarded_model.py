"""The wrapper around a user's ChoiceModel, which keeps its mistakes out of the results.

The model is never shown held-out rows while it is fitted, and all that it returns is checked.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy, deepcopy
from numbers import Integral, Real
from typing import Any, Self, get_args

import numpy as np
from scipy.special import logsumexp

from distmaze.agents.methods import Method, blaming
from distmaze.errors import DistmazeError, at
from distmaze.fitting.choice_model import ChoiceModel, Role
from distmaze.fitting.choices import Choices, FullChoices
from distmaze.fitting.config import ModelEntry
from distmaze.fitting.extended_model import ExtendedModel, State, refuse_keys
from distmaze.fitting.peeking import check_for_peeking, describe_row
from distmaze.fitting.simulation import SUM_TOLERANCE, Simulation

_LEAST_KEPT = 0.75  # the share of the training rows that must remain when divided trials are left out
_SAME_FIT = 1e-3  # relative; an optimiser may stop a little elsewhere on another machine


class GuardedModel(ExtendedModel):
    """Any ChoiceModel, as a fit holds it. `shipped_class` is None for one in a user's file."""

    def __init__(self, entry: ModelEntry, method: Method, shipped_class: type[ChoiceModel] | None = None) -> None:
        refuse_keys(entry, ("free", "ranges", "draw"), "a choice model fits its own parameters, and takes only `set`")
        self.label = entry.label
        self.method = method
        self._settings = entry.set
        self._shipped_class = shipped_class

        with blaming(self._file):
            example = self._new_model()
        if example.role not in get_args(Role):
            raise DistmazeError(f"its role is {example.role!r}; choose from {', '.join(get_args(Role))}")
        self.role = example.role
        self.pooled = bool(example.pooled)

    @property
    def _file(self) -> str:
        return self.method.file or self.method.name

    @property
    def _model_class(self) -> type[ChoiceModel]:
        """A user's class cannot be pickled, so each process takes it from the method's text."""
        return self._shipped_class or self.method.own_class(ChoiceModel)

    def _new_model(self) -> ChoiceModel:
        return self._model_class(**deepcopy(self._settings))

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        with at(f"model {self.label}"), blaming(self._file):
            yield

    @property
    def facts(self) -> list[Any]:
        """Its text and its settings."""
        return [self.method.fingerprint, repr(sorted(self._settings.items()))]

    def fixed_values(self) -> dict[str, float]:
        """Those of its settings that are numbers."""
        return {name: float(value) for name, value in self._settings.items() if isinstance(value, Real)}

    def fit(self, choices: Choices) -> Self:
        """Fit a new instance of the model to the rows that are not held out."""
        assert isinstance(choices, FullChoices)
        training = choices.take(_training_rows(choices))
        with self._reporting_faults():
            self._model = self._new_model()
            self._model.seed = self.seed
            self._model.fit(training)
            self.parameters = _checked_parameters(self._model.parameters)
            self.parameter_count = _checked_count(self._model.parameter_count)
        self._training = training
        self._state: State | None = None
        return self

    def state(self) -> State:
        """The model cannot be stored, so this only identifies the fit: by its parameters and its log likelihood."""
        if self._state is None:
            training = self._training
            chosen = self.log_probabilities(training)[np.arange(len(training)), training.action]
            self._state = {"parameters": self.parameters, "log_likelihood": float(chosen[training.scored].sum())}
        return self._state

    def restore(self, choices: FullChoices, state: State) -> Self:
        """Fit the model again, and refuse it unless that gives the fit that was reported."""
        self.fit(choices)
        if not state:  # a benchmark reports no fit to all the choices
            return self
        reported = _figures(state)
        repeated = _figures(self.state())
        for name in reported | repeated:
            first = reported.get(name, np.nan)
            second = repeated.get(name, np.nan)
            if not np.isclose(first, second, rtol=_SAME_FIT, atol=1e-6):
                raise DistmazeError(
                    f"model {self.label}: two fits to the same choices differ: {name} was {first:.6g}, and then "
                    f"{second:.6g}. In `fit`, seed all random numbers with self.seed, as in "
                    "np.random.default_rng(self.seed) or random_state=self.seed"
                )
        return self

    def log_probabilities(self, choices: Choices) -> np.ndarray:
        """The model's own, checked, and with -inf for the actions that are not on offer."""
        with self._reporting_faults():
            return self._checked_log_probabilities(choices)

    def _checked_log_probabilities(self, choices: Choices) -> np.ndarray:
        with blaming(self._file):
            returned = np.asarray(_stand_in(self._model).log_probabilities(_copy_of(choices)), float)
        return _checked_log_probabilities(returned, choices)

    def check(self, choices: FullChoices) -> None:
        """Refuse a model that looks at the choice that it predicts, or at later ones."""
        with self._reporting_faults():
            check_for_peeking(self._checked_log_probabilities, _copy_of(choices), self.seed)

    def step_signals(self, choices: FullChoices) -> Mapping[str, np.ndarray]:
        """The model's `signals`, with NaN at the steps that have no row."""
        by_step = {}
        with self._reporting_faults():
            for name, values in self._model.signals(_copy_of(choices)).items():
                if np.shape(values) != (len(choices),):
                    raise DistmazeError(
                        f"its signal '{name}' has the shape {np.shape(values)}; give {len(choices)} numbers, one a row"
                    )
                if str(name).partition("_")[0] == "chance":
                    raise DistmazeError(f"its signal '{name}' would clash with a column of trials.csv; rename it")
                by_step[name] = np.full(len(choices.is_row), np.nan)
                by_step[name][choices.is_row] = values
        return by_step

    @property
    def can_simulate(self) -> bool:
        """Whether the wrapped model defines `simulate`."""
        return self._model_class.simulate is not ChoiceModel.simulate

    def simulate(self, simulation: Simulation) -> None:
        """Let the model do the task, to its end."""
        with self._reporting_faults():
            self._model.simulate(simulation)
            if not simulation.is_finished:
                raise DistmazeError("`simulate` stopped early; call choose once for each decision in the simulation")


def _training_rows(choices: FullChoices) -> np.ndarray:
    """The indices of the rows that are not held out.

    With few sessions, a fold may end within a trial. Its other rows are left out too, so that the model gets whole
    trials, unless the trials are so long that too little would remain.
    """
    is_training = choices.fold != choices.held_out_fold
    trial = choices.starts_trial.cumsum()
    in_whole_trial = ~np.isin(trial, trial[~is_training])
    if in_whole_trial.sum() >= _LEAST_KEPT * is_training.sum():
        return np.flatnonzero(in_whole_trial)
    return np.flatnonzero(is_training)


def _copy_of(choices: Choices) -> Choices:
    """Plain Choices, with arrays that the model may change without harm."""
    return choices.take(np.arange(len(choices)))


def _stand_in(model: ChoiceModel) -> ChoiceModel:
    """A copy for one call, so that an answer which the model remembers cannot hide its peeking from the check.

    It is not a deep copy, since a library's fitted objects may be large, or may not allow one.
    """
    stand_in = copy(model)
    for name, value in vars(model).items():
        if isinstance(value, dict | list | set):
            setattr(stand_in, name, copy(value))
    return stand_in


def _figures(state: State) -> dict[str, float]:
    """The numbers of a state, by the names that a message gives them."""
    figures = {f"the parameter '{name}'": value for name, value in state["parameters"].items()}
    return figures | {"the log likelihood": state["log_likelihood"]}


def _checked_parameters(parameters: object) -> dict[str, float]:
    remedy = "make `parameters` a dict with one finite number for each name"
    if not isinstance(parameters, Mapping):
        raise DistmazeError(f"its parameters are {parameters!r:.60}; {remedy}")
    for name, value in parameters.items():
        if np.ndim(value) != 0 or not np.isfinite(float(value)):
            raise DistmazeError(f"its parameter '{name}' is {value!r:.60}; {remedy}")
    return {str(name): float(value) for name, value in parameters.items()}


def _checked_count(count: object) -> int | None:
    if count is None:
        return None
    if not isinstance(count, Integral) or count < 0:
        raise DistmazeError(f"its parameter_count is {count!r:.60}; give a whole number, or None")
    return int(count)


def _checked_log_probabilities(logs: np.ndarray, choices: Choices) -> np.ndarray:
    if logs.shape != choices.offered.shape:
        raise DistmazeError(
            f"`log_probabilities` returned the shape {logs.shape}; it must be {choices.offered.shape}, with a row for "
            f"each decision and a column for each of {', '.join(choices.actions)}"
        )

    has_no_alternative = choices.offered.sum(axis=1, keepdims=True) == 1
    logs = np.where(has_no_alternative, 0.0, logs)

    rows, actions = np.nonzero(choices.offered & ~np.isfinite(logs))
    if len(rows):
        row, action = int(rows[0]), int(actions[0])
        raise DistmazeError(
            f"`log_probabilities` gave {logs[row, action]} for '{choices.actions[action]}' at "
            f"{describe_row(choices, row)}; every action on offer needs a probability above 0"
        )

    logs = np.where(choices.offered, logs, -np.inf)
    log_totals = logsumexp(logs, axis=1)
    rows = np.flatnonzero(np.abs(log_totals) > SUM_TOLERANCE)
    if len(rows):
        row = int(rows[0])
        raise DistmazeError(
            f"the probabilities of the actions on offer sum to {np.exp(log_totals[row].clip(max=700)):.6g} at "
            f"{describe_row(choices, row)}, and not to 1; return logarithms, as choices.log_softmax(scores) does"
        )
    return logs - log_totals[:, None]  # so that no model gains by rounding
