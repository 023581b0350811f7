"""Carrying a network's weights and input codes into another task."""

from collections.abc import Mapping

import numpy as np

from distmaze.a3c.setup import Setup
from distmaze.errors import DistmazeError
from distmaze.settings import Settings
from distmaze.world.codes import carried_codes
from distmaze.world.loading import AnyTask, finite
from distmaze.world.task import action_order, matching

_KIND_OF_INPUT = {"code", "texture_units", "tuning"}  # the input settings that the weights depend on


def transferred(old: Setup, weights: np.ndarray, task: AnyTask, settings: Settings) -> tuple[Setup, np.ndarray]:
    """The set-up and the weights with which a network responds in `task` as it did in its old one."""
    order = action_order(task, old.task.actions)
    new = Setup.of(task, settings, _input_codes(old, task))

    learned = old.architecture.layers(weights)
    if _is_one_hot(old) and _is_one_hot(new):
        matrix, biases = learned[0]
        learned[0] = (_input_weights_by_name(matrix, old, new), biases)

    new_weights = np.zeros(new.architecture.size, np.float32)
    layers = new.architecture.layers(new_weights)
    same_shapes = [matrix.shape for matrix, _ in learned] == [matrix.shape for matrix, _ in layers]
    old_input = old.settings.input.model_dump(include=_KIND_OF_INPUT)
    new_input = settings.input.model_dump(include=_KIND_OF_INPUT)
    if not same_shapes or old_input != new_input:
        raise DistmazeError(f"the agent does not fit {task.name}; keep its kind of input, and its network")
    for (matrix, biases), (learned_matrix, learned_biases) in zip(layers, learned, strict=True):
        matrix[:] = learned_matrix
        biases[:] = learned_biases

    _reorder_actions(layers, order, new.architecture.memory)
    return new, new.lesioned(new_weights)


def _input_codes(old: Setup, task: AnyTask) -> Mapping[str, np.ndarray]:
    """The place and texture codes for the new maze, or else the scaling of an environment's inputs."""
    if old.codes and old.codes.drawn and task.layout:
        settings = old.settings
        return carried_codes(old.codes, finite(old.task), finite(task), settings.input, settings.code_seed).drawn
    return old.scaling


def _is_one_hot(setup: Setup) -> bool:
    return setup.codes is not None and not setup.codes.drawn


def _input_weights_by_name(matrix: np.ndarray, old: Setup, new: Setup) -> np.ndarray:
    """With an input unit for each observation, those with a known name keep their weights, and new ones have none."""
    assert old.codes and new.codes
    old_number = matching(finite(new.task).observation_names, finite(old.task).observation_names)
    is_known = old_number >= 0
    new_units = new.codes.place_row[is_known]
    old_units = old.codes.place_row[old_number[is_known]]
    moved = np.zeros((new.architecture.inputs, matrix.shape[1]), np.float32)
    moved[new_units] = matrix[old_units]
    return moved


def _reorder_actions(layers: list[tuple[np.ndarray, np.ndarray]], order: np.ndarray, recurrent_units: int) -> None:
    """Number the actions as the new task does. `order` has the old number of each."""
    matrix, biases = layers[-1]  # the actions' preferences, then the value
    matrix[:, :-1] = matrix[:, order]
    biases[:-1] = biases[order]
    if recurrent_units:
        feedback, _ = layers[-2]  # from the recurrent units, the last action and the last reward
        feedback[recurrent_units:-1] = feedback[recurrent_units + order]
