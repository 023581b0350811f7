"""Which pictures of the maze a run sends to TensorBoard. `distmaze.pictures` draws them."""

import numpy as np
from PIL.Image import Image

from distmaze.pictures.maze import MazeDrawer, in_chambers
from distmaze.pictures.raster import as_sheet
from distmaze.world.drawing import panels

_VIRIDIS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_MOST_FIELDS = 20


def of_policy(drawer: MazeDrawer, policy: np.ndarray) -> Image:
    """A policy [observations, actions], with a panel for each texture."""
    pictures = {title: drawer.policy(in_chambers(policy, shown)) for title, shown in panels(drawer.layout).items()}
    return as_sheet(drawer.policy_caption, pictures, columns=3, longest_side=480)


def of_value(drawer: MazeDrawer, value: np.ndarray) -> Image:
    """The value of each observation, with a panel for each texture."""
    low, high = value.min(), value.max()
    levels = (value - low) / (high - low or 1)
    pictures = {
        title: drawer.coloured(_viridis(in_chambers(levels, shown))) for title, shown in panels(drawer.layout).items()
    }
    caption = f"Value, from {low:.3g} (purple) to {high:.3g} (yellow)"
    return as_sheet(caption, pictures, columns=3, longest_side=480)


def of_place_fields(drawer: MazeDrawer, rates: np.ndarray) -> Image:
    """The rates [chambers, cells] of the first place cells."""
    cells = rates.shape[1]
    shown = min(cells, _MOST_FIELDS)
    pictures = {f"cell {cell}": drawer.coloured(_viridis(rates[:, cell])) for cell in range(shown)}
    caption = f"Place fields, {shown} of {cells}: rate from 0 (purple) to 1 (yellow)"
    return as_sheet(caption, pictures, columns=5, longest_side=150)


def _viridis(levels: np.ndarray) -> np.ndarray:
    """[levels, 4] RGBA bytes for levels from 0 to 1. NaN is transparent."""
    known = ~np.isnan(levels)
    stops = np.linspace(0, 1, len(_VIRIDIS))
    channels = [np.interp(np.nan_to_num(levels), stops, channel) for channel in _VIRIDIS.T]
    return np.column_stack([*channels, 255 * known]).astype(np.uint8)
