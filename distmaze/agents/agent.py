"""What every agent can do, whether it is a tabular rule or a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np

from distmaze.agents.agent_file import SavedAgent, write_agent_file
from distmaze.agents.task_schedule import UNLIMITED, TaskVariants, blocks_of_schedule, blocks_of_table, joined
from distmaze.errors import DistmazeError, at, whole_number
from distmaze.settings import Settings
from distmaze.world.exact.performance import Performance
from distmaze.world.loading import AnyTask
from distmaze.world.task import Task

Table = dict[str, np.ndarray]


class Agent(ABC):
    """An agent in a task: a `Learner`, which follows a learning rule, or the network that `run.agent` gives.

    Two calls are experience, and change the agent: `simulate`, in which it chooses its own actions, and `replay`,
    in which it is led through someone else's (`replay_with_signals` is the same, with more columns). The next call
    goes on from where the last one ended.

    - A `Learner` learns from that experience, by its rule.
    - A network learns only within an episode, in the activity of its recurrent units, if it has any. Its weights
      stay fixed: `distmaze.train(start_from=agent)` trains those.

    The other calls leave the agent as it is: `signals`, `evaluate`, `roll_out`, `placed_in` and `save`.
    """

    task: AnyTask

    def __new__(cls, *_: Any, **__: Any) -> Self:
        """Refuse `Agent(...)` with a message that says where agents come from."""
        if cls is Agent:
            raise DistmazeError("Agent is only an interface; get one from run.agent, Learner(...) or load_agent(...)")
        return super().__new__(cls)

    def simulate(
        self, steps: int | None = None, *, episodes: int | None = None, params: Mapping[str, Any] | None = None
    ) -> Table:
        """Let the agent act in its task, and learn as it goes.

        Args:
            steps: Stop after this many steps, even within an episode.
            episodes: Stop after this many episodes (sessions). Give either limit, or both.
            params: Values of the task's parameters, for this call only. A list has a value for each episode, as in
                `{"good": ["left", "right", "left"]}`, and then `episodes` can be left out.

        Returns:
            The table of steps. `chance` is the probability of the action taken, and `value` and `td_error` are as
            in `signals`. Each of `params` has a column, such as `params.good`.
        """
        step_limit = UNLIMITED if steps is None else whole_number(steps, "steps", 0)
        episode_limit = UNLIMITED if episodes is None else whole_number(episodes, "episodes", 0)
        blocks = blocks_of_schedule(params, episode_limit) if params is not None else []
        if blocks:
            episode_limit = sum(block.episodes for block in blocks)
        if step_limit == UNLIMITED and episode_limit == UNLIMITED:
            raise DistmazeError("say how long to simulate: give steps or episodes")
        if not blocks:
            return self._simulate(step_limit, episode_limit)

        variants = TaskVariants(self.task)
        tasks = [variants.with_params(block.params) for block in blocks]  # a bad value is refused before any learning
        tables = []
        for block, task in zip(blocks, tasks, strict=True):
            visitor = self._visitor_in(task)
            table = visitor.simulate(step_limit, episodes=block.episodes)
            self._take_over_from(visitor)
            length = len(table["step"])
            tables.append(table | block.columns(length))
            step_limit -= length
            if step_limit == 0:
                break
        return joined(tables)

    def replay(self, table: Mapping[str, Any]) -> np.ndarray:
        """Lead the agent through a table of steps, learning as it would in `simulate`.

        Args:
            table: A dict of columns or a data frame, from the same task, with at least `episode`, `observation`,
                `action`, `reward`, `next_observation` and `ended`. Columns such as `params.good` give the task's
                parameters in each episode.

        Returns:
            The probability that the agent gave each row's action, before it saw that row's outcome.
        """
        return self.replay_with_signals(table)["chance"]

    def replay_with_signals(self, table: Mapping[str, Any]) -> Table:
        """The same as `replay`, but gives three columns: `chance`, and the `value` and `td_error` of `signals`."""
        if hasattr(table, "columns"):  # a data frame, of pandas or polars
            table = {name: np.asarray(table[name]) for name in table.columns}
        blocks = blocks_of_table(table)
        if not blocks:
            return self._replay(table)

        variants = TaskVariants(self.task)
        tasks = [variants.with_params(block.params) for block in blocks]
        results = []
        for block, task in zip(blocks, tasks, strict=True):
            visitor = self._visitor_in(task)
            with at(f"counting from row {block.first_row}"):
                results.append(visitor.replay_with_signals(block.steps))
            self._take_over_from(visitor)
        return joined(results)

    def signals(self, table: Mapping[str, Any]) -> Table:
        """The value and the prediction error that the agent would have at each step of a table.

        A copy of the agent replays the table, so the copy learns along the way and the agent itself does not.

        Args:
            table: A table of steps, as for `replay`.

        Returns:
            The columns `value`, the agent's estimate before the step, and `td_error`, which is
            reward + discount * next value - value. An agent that values actions gives that of the action taken,
            and the others that of the situation. Both columns are NaN for a rule that has no values.
        """
        replayed = deepcopy(self).replay_with_signals(table)
        return {"value": replayed["value"], "td_error": replayed["td_error"]}

    def save(self, path: str | Path) -> Path:
        """Write the agent and its task to one file, from which `distmaze.load_agent` goes on exactly.

        The file holds arrays and JSON, and nothing that runs when it is read.

        Args:
            path: The file, such as "rat1.npz". An earlier saved agent there is replaced; any other file is refused.

        Returns:
            The path of the file.
        """
        return write_agent_file(path, self._saved())

    @abstractmethod
    def placed_in(self, task: str | Path | AnyTask, settings: Settings | None = None) -> Self:
        """A copy of the agent, with all that it has learned, in another task with the same actions.

        Args:
            task: A shipped name, a file or a loaded task. Observations and actions are matched by name.
            settings: The copy's settings, if they are to change too.
        """

    @abstractmethod
    def evaluate(self, task: str | Path | AnyTask | None = None, episodes: int | None = None) -> Performance:
        """The reward per episode of the agent's frozen policy: a rule's greedy one, or a network's own.

        Args:
            task: Another task to try it in; by default its own.
            episodes: How many episodes to sample where the result cannot be exact; by default `run.episodes`.

        Returns:
            The mean `reward` and `length` of an episode, with a 95% `interval` if they were sampled.
        """

    @abstractmethod
    def roll_out(self, episodes: int = 10, seed: int = 0) -> Table:
        """The table of steps of some episodes of the agent's frozen policy. One seed always gives the same table."""

    # What each kind of agent supplies for the methods above.

    @abstractmethod
    def _simulate(self, steps: int, episodes: int) -> Table:
        """`simulate` in the agent's own task, for this many more steps or episodes."""

    @abstractmethod
    def _replay(self, table: Mapping[str, Any]) -> Table:
        """`replay` in the agent's own task. Gives the columns `chance`, `value` and `td_error`."""

    def _visitor_in(self, task: Task) -> Self:
        """A copy that goes on in the agent's task with other values of the task's parameters."""
        return self.placed_in(task)

    @abstractmethod
    def _take_over_from(self, visitor: Self) -> None:
        """Keep the experience that a copy of this agent has had in another task."""

    @abstractmethod
    def _saved(self) -> SavedAgent:
        """All that is needed to build this agent again."""
