"""The arithmetic of successor representations (Dayan 1993; Russek et al. 2017).

A row of the matrix M is the discounted future occupancy of each column. The value of a row is M(row) . w.
"""

import numpy as np
from scipy.sparse.linalg import svds

from distmaze.agents.parameters import Parameter
from distmaze.agents.parts.action_values import ActionValues
from distmaze.agents.parts.world_model import NO_LINK, WorldModel
from distmaze.jit import portable

SUCCESSOR_RATE = Parameter(0.3, 0, 1)
SUCCESSOR_DISCOUNT = Parameter(0.9, 0, 0.9999)  # at 1, M need not be finite

_MAPS = 6
_LARGEST_FULL_SVD = 50


@portable
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """The dot product. For short rows, a loop is faster than a call to BLAS."""
    total = 0.0
    for column in range(len(first)):
        total += first[column] * second[column]
    return total


@portable
def add_scaled(row: np.ndarray, scale: float, other: np.ndarray) -> None:
    """row += scale * other, without making an array."""
    for column in range(len(row)):
        row[column] += scale * other[column]


@portable
def move_successors(matrix: np.ndarray, row: int, next_row: int, discount: float, rate: float) -> None:
    """M(row) += rate (1[row] + discount M(next_row) - M(row)), where 1[row] is one-hot."""
    keep = 1 - rate
    take = rate * discount
    for column in range(matrix.shape[1]):
        matrix[row, column] = keep * matrix[row, column] + take * matrix[next_row, column]
    matrix[row, row] += rate


@portable
def look_one_step_ahead(
    q: ActionValues, state: int, model: WorldModel, matrix: np.ndarray, weights: np.ndarray, discount: float
) -> None:
    """For each offered action, set Q(s, a) = R(s, a) + discount * sum over s' of T(s' | s, a) M(s', .) . w"""
    for place in range(q.offers.count[state]):
        action = q.offers.listed[state, place]
        expected = 0.0
        link = model.first_link[state, action]
        while link != NO_LINK:
            expected += model.link_chance[link] * dot(matrix[model.link_target[link]], weights)
            link = model.next_link[link]
        q.values[state, action] = model.rewards[state, action] + discount * expected
    q.rank(state)


def successor_maps(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Some fields and eigenvectors of a matrix M over observations, as `Rule.learned_maps` gives them.

    A field is a column of M. M is not symmetric, so the eigenvectors are those of M'M.
    """
    evenly_spaced = np.linspace(0, len(matrix) - 1, _MAPS + 2, dtype=int)[1:-1]
    if len(matrix) > _LARGEST_FULL_SVD:
        _, _, smallest_first = svds(matrix, _MAPS, v0=np.ones(len(matrix)))
        vectors = smallest_first[::-1]
    else:
        _, _, vectors = np.linalg.svd(matrix)
    return {"Successor fields": matrix[:, evenly_spaced].T, "Eigenvectors": vectors[:_MAPS]}
