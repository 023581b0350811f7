"""The interface of a choice model: anything that gives a probability to each of an animal's choices."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from distmaze.fitting.choices import Choices
from distmaze.fitting.simulation import Simulation

Role = Literal["candidate", "baseline", "benchmark"]


class ChoiceModel:
    """A model of an animal's choices, written with any library. docs/choice_models.md has an example.

    A subclass defines `fit` and `log_probabilities`, and may define `simulate` and `signals`. A new instance is made
    for each fit, with the config's `set` as the keyword arguments of `__init__`.

    Attributes:
        role: "candidate" competes to be the best model. "baseline" does too, and the verdict names any model that
            does no better than it. "benchmark" is a flexible model that does not compete, but shows how much of the
            choices can be predicted at all.
        pooled: whether one fit serves all the animals. Otherwise each animal has its own.
        parameter_count: the number of free parameters, for AIC and BIC. With None, the model has neither.
        seed: the fit's seed, which is set before `fit` is called. Use it for any random numbers.
    """

    role: Role = "candidate"
    pooled: bool = False
    parameter_count: int | None = None
    seed: int = 0

    @cached_property
    def parameters(self) -> dict[str, float]:
        """Fitted values by name, for the tables. It is empty unless `fit` sets it."""
        return {}

    def fit(self, choices: Choices) -> Self:
        """Estimate the model from the rows of `choices` that are `scored`, and return it.

        The other rows are forced choices, which count only as history.
        """
        raise NotImplementedError("a choice model needs a method fit(self, choices)")

    def log_probabilities(self, choices: Choices) -> np.ndarray:
        """[rows, actions] the log probability of each action, given only what came before that choice.

        Entries for actions that are not on offer are ignored.
        """
        raise NotImplementedError("a choice model needs a method log_probabilities(self, choices)")

    def simulate(self, simulation: Simulation) -> None:
        """Do the task in the animal's place: call `simulation.choose(probabilities)` for each decision in it.

        A model that does not define this is left out of simulations.
        """
        raise NotImplementedError("this choice model has no method simulate(self, simulation)")

    def signals(self, choices: Choices) -> Mapping[str, Any]:
        """The model's latent variables by name, each with a number for each row. They become columns of trials.csv."""
        return {}
