"""One copy of a task, stepped from Python through the Gymnasium interface."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from distmaze.documents import validate
from distmaze.errors import DistmazeError
from distmaze.settings import InputSettings, flatten
from distmaze.world import drawing
from distmaze.world.codes import make_codes
from distmaze.world.layout import CHAMBER, MEMORY, TEXTURE
from distmaze.world.loading import as_task, finite
from distmaze.world.model import sample_drifting, sample_outcome
from distmaze.world.task import Task


class MazeEnv(gym.Env):
    """A task as a Gymnasium environment. The agent is shown the chamber and the texture, but no hidden state.

    Actions are numbered as in `env.task.actions`. Where some are not always on offer, `info["action_mask"]`
    says which are.

    Args:
        task: A shipped task's name, a task file, or a `Task` with a maze.
        code: The form of an observation: "place" (place-cell and texture rates), "one_hot", or "index" (its number).
        code_seed: Fixes the rates, which are those of a training run with this seed.
        reveal_memory: Whether to show the hidden state too.
        render_mode: "ansi" for text, or "rgb_array" for pixels.
        params: Values that replace those of the task file's parameters.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012 - Gymnasium's convention

    def __init__(
        self,
        task: str | Path | Task = "cued",
        code: str = "place",
        code_seed: int = 0,
        reveal_memory: bool = False,
        render_mode: str | None = None,
        params: Mapping[str, float | str] | None = None,
    ) -> None:
        self.task = finite(as_task(task, may_import=False, reveal_memory=reveal_memory, params=flatten(params or {})))
        if self.task.layout is None:
            raise DistmazeError(f"{self.task.name} has no maze; give a task file")
        self.layout = self.task.layout
        self.render_mode = render_mode
        self.action_space = gym.spaces.Discrete(len(self.task.actions))
        self._codes = None
        self._rates: dict[int, np.ndarray] = {}
        if code == "index":
            self.observation_space = gym.spaces.Discrete(self.task.observations)
        else:
            input_settings = validate(InputSettings, {"code": code}, "MazeEnv")
            self._codes = make_codes(self.task, input_settings, code_seed)
            self.observation_space = gym.spaces.Box(0, 1, (self._codes.width,), np.float32)
        self._model = model = self.task.model
        # A memoryview hands out Python numbers several times faster than an array does.
        self._first = model.first.data
        self._next = model.state.data
        self._reward = model.reward.data
        self._ends = model.ends.data
        self._shown = model.observation.data
        self._needs_mask = not model.offered.all()
        self._state = 0
        self._clock = 0
        self._drift_levels = np.zeros(len(model.drift))

    def __reduce__(self) -> tuple[Any, ...]:
        """A memoryview cannot be pickled, so the constructor makes those again."""
        plain = {key: value for key, value in vars(self).items() if not isinstance(value, memoryview)}
        return MazeEnv, (self.task, "index"), plain

    @property
    def chamber(self) -> str:
        """The name of the chamber that the agent is in."""
        return self.layout.maze.chambers.names[self.layout.state_parts[self._state, CHAMBER]]

    @property
    def texture(self) -> str:
        """The trial's texture, which a chamber's own floor may hide."""
        return self.layout.textures[self.layout.state_parts[self._state, TEXTURE]]

    @property
    def memory(self) -> str:
        """The hidden state: in `kirth`, the port that paid last."""
        return self.layout.memory[self.layout.state_parts[self._state, MEMORY]]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        """Start an episode, with a new random stream if `seed` is given. Returns the observation and the info."""
        super().reset(seed=seed)
        outcome = self._draw(self._model.start_row)
        self._state = self._next[outcome]
        self._clock = 0
        return self._observe(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        """Take the action with this number.

        Returns the observation, the reward, whether the episode ended, whether its time ran out, and the info.
        """
        if not 0 <= action < self._model.actions:
            raise ValueError(f"action {action} is not one of 0 to {self._model.actions - 1}")
        if len(self._drift_levels):
            bits = int(self.np_random.integers(2**63))
            first_step = self._clock == 0
            outcome = sample_drifting(self._model, self._drift_levels, first_step, self._state, int(action), bits)
        else:
            outcome = self._draw(self._state * self._model.actions + int(action))
        self._state = self._next[outcome]
        self._clock += 1
        terminated = bool(self._ends[outcome])
        truncated = not terminated and self._clock >= self._model.steps
        return self._observe(), self._reward[outcome], terminated, truncated, self._info()

    def _info(self) -> dict[str, np.ndarray]:
        if not self._needs_mask:
            return {}
        return {"action_mask": self._model.offered[self._shown[self._state]].astype(np.int8)}

    def render(self) -> Any:
        """The maze with the agent in it: text or [height, width, 3] bytes, by `render_mode`; else None."""
        chamber, felt = self.layout.observation_parts[self._shown[self._state], :2]
        maze = self.layout.maze
        if self.render_mode == "ansi":
            labels = [f"[{name}]" if number == chamber else name for number, name in enumerate(maze.chambers.names)]
            return f"{drawing.as_text(maze, labels)}\ntexture {self.layout.textures[felt]}, step {self._clock}"
        if self.render_mode == "rgb_array":
            return drawing.frame(maze, chamber, felt)
        return None

    def _draw(self, row: int) -> int:
        """One of the outcomes of a row of the model."""
        if self._first[row + 1] - self._first[row] == 1:
            return self._first[row]
        bits = int(self.np_random.random() * 2**32)
        return sample_outcome(self._model.first, self._model.keep, self._model.alias, row, bits)

    def _observe(self) -> Any:
        shown = self._shown[self._state]
        if self._codes is None:
            return shown
        if shown not in self._rates:
            self._rates[shown] = self._codes.rates(np.array([shown]))[0]
        return self._rates[shown].copy()
