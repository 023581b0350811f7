"""The benchmark: a recurrent network that learns whatever the other models leave unexplained.

Its inputs are the observation, the last action and reward, the animal, and the probabilities of that animal's best
other model, which is its base:

    P(action) is proportional to P_base(action) * exp(output[action])

Two networks are trained on all the animals, and their probabilities are averaged. Each stops training when its
validation choices, which it does not train on, stop gaining.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from distmaze.errors import DistmazeError
from distmaze.fitting.choices import Choices, FullChoices
from distmaze.fitting.extended_model import LEAST_PROBABILITY, ExtendedModel
from distmaze.fitting.sequence_network import Adam, Passes, Sequences, Window, initial_weights
from distmaze.fitting.simulation import Decision, Simulation

_NETWORKS = 2
_MOST_PASSES = 40
_PATIENCE = 4  # passes with no gain, after which training stops
_RUN_LENGTH = 25  # choices are set aside for validation in runs of this length
_VALIDATION_SPACING = 6  # one run in this many
_WIDEST_CODE = 64


class RecurrentModel(ExtendedModel):
    """After `fit`, `weights` has each network's. It has None for one that never beat the base, and so repeats it."""

    name = "recurrent"
    role = "benchmark"
    pooled = True
    title = "RNN"

    def fit(self, choices: Choices) -> Self:
        """Train on the scored choices. The held-out ones are only inputs, as history."""
        assert isinstance(choices, FullChoices)
        self._encoder = _Encoder(choices)
        data = self._sequences(choices)
        is_scored = np.zeros(len(data.action), bool)
        is_scored[choices.is_row] = choices.scored
        choices_so_far = np.concatenate([animal.subject.scored for animal in choices.animals]).cumsum()
        run = choices_so_far // _RUN_LENGTH

        random = np.random.default_rng([self.seed, choices.held_out_fold or 0])
        self.weights = []
        for network in range(_NETWORKS):
            offset = network * _VALIDATION_SPACING // _NETWORKS
            is_set_aside = (run + offset) % _VALIDATION_SPACING == 0
            self.weights.append(_trained(data, is_scored & ~is_set_aside, is_scored & is_set_aside, random))
        return self

    def log_probabilities(self, choices: Choices) -> np.ndarray:
        """The logarithm of the networks' mean."""
        assert isinstance(choices, FullChoices)
        data = self._sequences(choices)
        passes = Passes(data)
        by_network = [np.exp(data.log_base) if one is None else passes.predict(one) for one in self.weights]
        with np.errstate(divide="ignore"):
            return np.log(choices.at_rows(np.mean(by_network, axis=0)))

    def simulate(self, simulation: Simulation) -> None:
        """The animal's base model does the task, and the networks correct its probabilities at each decision."""
        animal = self._encoder.animal_names.index(simulation.animal)
        base = self.bases[animal]
        if not base.can_simulate:
            raise DistmazeError(
                f"{self.label} cannot be simulated, as it builds on {base.label}, which has no `simulate`; "
                "add that method, or leave out `simulate = true`"
            )
        simulation.correction = _Correction(self.weights, self._encoder, animal, simulation)
        base.simulate(simulation)

    def _sequences(self, choices: FullChoices) -> Sequences:
        log_base = [base.log_probabilities(choices.of_animal(number)) for number, base in enumerate(self.bases)]
        steps = [animal.subject.steps for animal in choices.animals]
        animal = np.repeat(np.arange(len(steps)), [len(own.action) for own in steps])
        return self._encoder.sequences(
            observation=np.concatenate([own.seen for own in steps]),
            animal=animal,
            base=choices.at_every_step(np.exp(np.vstack(log_base))),
            starts_episode=np.roll(np.concatenate([own.last for own in steps]), 1),
            action=np.concatenate([own.action for own in steps]),
            reward=np.concatenate([own.reward for own in steps]),
            resets=np.diff(animal, append=-1) != 0,
        )


def _trained(
    data: Sequences, is_training: np.ndarray, is_validation: np.ndarray, random: np.random.Generator
) -> np.ndarray | None:
    """The weights that did best on the validation choices; None if the base model did as well."""
    passes = Passes(data)
    optimiser = Adam(initial_weights(data, random))

    def validation_logs(probabilities: np.ndarray) -> np.ndarray:
        chosen = probabilities[is_validation, data.action[is_validation]]
        return np.log(chosen.clip(LEAST_PROBABILITY))

    best_weights = None
    best_logs = validation_logs(np.exp(data.log_base))
    passes_without_gain = 0
    for _ in range(_MOST_PASSES):
        passes.train(optimiser, is_training, random)
        logs = validation_logs(passes.predict(optimiser.weights))
        gains = logs - best_logs
        # The base model stands until the network leads it by a standard error.
        needed = np.sqrt((gains**2).sum()) if best_weights is None else 0.0
        if gains.sum() > needed:
            best_weights = optimiser.weights.copy()
            best_logs = logs
            passes_without_gain = 0
        else:
            passes_without_gain += 1
        if passes_without_gain == _PATIENCE:
            break
    return best_weights


class _Encoder:
    """Turns steps into the network's inputs, with the codes and the scale of rewards that it was trained on."""

    def __init__(self, choices: FullChoices) -> None:
        steps = [animal.subject.steps for animal in choices.animals]
        self.animal_names = choices.animal_names
        self._animal_codes = _codes(len(steps))
        self._reward_scale = max(np.abs(own.reward).max() for own in steps) or 1.0

        # A simulation may meet observations past the last that an animal met. Those get a code of zeros.
        met = _codes(1 + max(int(own.seen.max()) for own in steps))
        self._observation_codes = np.pad(met, [(0, len(choices.observations) - len(met)), (0, 0)])

    def sequences(
        self,
        *,
        observation: np.ndarray,
        animal: np.ndarray,
        base: np.ndarray,
        starts_episode: np.ndarray,
        action: np.ndarray,
        reward: np.ndarray,
        resets: np.ndarray,
    ) -> Sequences:
        parts = [self._observation_codes[observation], self._animal_codes[animal], base, starts_episode[:, None]]
        with np.errstate(divide="ignore"):
            log_base = np.log(base)
        return Sequences(np.hstack(parts, dtype=np.float32), log_base, action, reward / self._reward_scale, resets)


def _codes(count: int) -> np.ndarray:
    """[count, width] a one-hot code for each value or, if there are many, a random one."""
    if count <= _WIDEST_CODE:
        return np.eye(count, dtype=np.float32)
    return np.random.default_rng(0).normal(0, 0.15, (count, _WIDEST_CODE)).astype(np.float32)


class _Correction:
    """The networks, run one step at a time beside a simulation."""

    def __init__(
        self, weights: Sequence[np.ndarray | None], encoder: _Encoder, animal: int, simulation: Simulation
    ) -> None:
        self._weights = weights
        self._encoder = encoder
        self._animal = animal
        self._simulation = simulation
        self._steps_seen = 0
        self._starts_episode = True

        actions = len(simulation.block.task.actions)
        inputs = self._as_sequence(0, np.ones(actions)).inputs.shape[1]
        self._windows = [Window(inputs, actions, length=1, streams=1) for _ in weights]

    def __call__(self, decision: Decision, base: np.ndarray) -> np.ndarray:
        for step in self._simulation.steps[self._steps_seen :]:
            self._mean_probabilities(self._as_sequence(step.observation, step.probabilities, step.action, step.reward))
            for window in self._windows:
                window.move_on()
            self._starts_episode = step.ends_episode
        self._steps_seen = len(self._simulation.steps)
        return self._mean_probabilities(self._as_sequence(decision.observation, base))

    def _as_sequence(self, observation: int, base: np.ndarray, action: int = 0, reward: float = 0.0) -> Sequences:
        """A step's own action and reward affect only the steps after it."""
        return self._encoder.sequences(
            observation=np.array([observation]),
            animal=np.array([self._animal]),
            base=base[None],
            starts_episode=np.array([self._starts_episode]),
            action=np.array([action]),
            reward=np.array([reward]),
            resets=np.array([False]),
        )

    def _mean_probabilities(self, step: Sequences) -> np.ndarray:
        only_step = np.zeros((1, 1), int)
        total = np.zeros(step.log_base.shape)
        for weights, window in zip(self._weights, self._windows, strict=True):
            total += np.exp(step.log_base) if weights is None else window.probabilities(weights, step, only_step)
        return total[0] / len(self._weights)
