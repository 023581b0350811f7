"""Loading a saved agent of either kind."""

from pathlib import Path

from distmaze.a3c.agent import NetworkAgent
from distmaze.agents.agent import Agent
from distmaze.agents.agent_file import read_agent_file, reporting_damage
from distmaze.agents.learner import Learner
from distmaze.agents.rule import Rule
from distmaze.errors import DistmazeError, at


def load_agent(path: str | Path, method: str | type[Rule] | None = None) -> Agent:
    """Load an agent that `agent.save` wrote, in its task, ready to go on exactly where it stopped.

    Nothing in the file is run. So an agent with a rule of your own needs `method`, and one in a Gymnasium environment
    of your own needs that environment's module to have been imported.

    Args:
        path: The file.
        method: For an agent with a rule of your own: "FILE.py:CLASS", or the class.

    Returns:
        A `Learner` or a network, whichever was saved.
    """
    saved = read_agent_file(path)
    with reporting_damage(path), at(str(path)):
        if saved.kind == "learner":
            return Learner.from_saved(saved, method)
        if method is not None:
            raise DistmazeError("holds a network, which has no rule; leave `method` out")
        return NetworkAgent.from_saved(saved)
