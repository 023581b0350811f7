"""What every agent can do, whether it is a tabular rule or a network."""

from typing import Any, Self

from distmaze.errors import DistmazeError


class Agent:
    """An agent in a task: a `Learner`, or the network that `run.agent` gives."""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        if cls is Agent:
            raise DistmazeError("Agent is only an interface; get one from run.agent or distmaze.Learner")
        return super().__new__(cls)
