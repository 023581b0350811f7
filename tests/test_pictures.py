"""The drawing of a maze, as Pillow paints it for TensorBoard and as matplotlib does for the report."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import distmaze
from distmaze.pictures.maze import MazeDrawer
from distmaze.pictures.raster import as_image
from distmaze.report.behaviour import of_policy
from distmaze.report.mazes import policy_value_occupancy

TASK = """map = '''
S + G
+ . .
'''
steps = 5
start = { chamber = "S" }
[[rule]]
when = { into = "G" }
then = { reward = 1 }
"""
BLUE = (0, 114, 178)
GREEN = (0, 158, 115)
ORANGE = (230, 159, 0)
FLOOR = (243, 243, 243)
WHITE = (255, 255, 255)


def painted_by_pillow(task, policy):
    image = as_image(MazeDrawer(task).policy(policy), longest_side=192)  # 64 pixels per chamber
    return np.asarray(image), lambda x, y: ((x - 0.5) * 64, (y - 0.5) * 64)


def painted_by_matplotlib(task, policy):
    figure = policy_value_occupancy("", of_policy(task, task.layout, policy, np.zeros(len(policy)))).figure
    figure.set_dpi(200)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[..., :3]

    def locate(x, y):
        right, up = figure.axes[0].transData.transform((x, y))
        return right, len(pixels) - up

    return pixels, locate


@pytest.mark.parametrize("paint", [painted_by_pillow, painted_by_matplotlib])
def test_the_arrows_and_frames_are_where_the_task_puts_them(paint):
    Path("task.toml").write_text(TASK)
    task = distmaze.load_task("task.toml")
    policy = np.zeros((task.observations, len(task.actions)))
    policy[:, task.actions.index("east")] = 1
    pixels, locate = paint(task, policy)

    def colours_near(column, row):
        x, y = map(round, locate(column, row))
        return set(map(tuple, pixels[y - 1 : y + 2, x - 1 : x + 2].reshape(-1, 3).tolist()))

    assert colours_near(2.15, 1.07) == {BLUE}  # the head of the arrow is to the east
    assert colours_near(1.85, 1.12) == {FLOOR}
    assert GREEN in colours_near(1, 1.46) and GREEN not in colours_near(3, 1.46)
    assert ORANGE in colours_near(3, 1.38) and ORANGE not in colours_near(1, 1.38)
    assert colours_near(2.5, 2) == {WHITE}  # no chamber
