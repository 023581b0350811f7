"""Loading a saved agent of either kind."""

from pathlib import Path

from distmaze.a3c.agent import NetworkAgent
from distmaze.agents.agent import Agent
from distmaze.agents.agent_file import read_agent_file, reporting_damage


def load_agent(path: str | Path) -> Agent:
    """Load the agent that `agent.save(path)` wrote, in its task, ready to go on exactly where it stopped."""
    saved = read_agent_file(path)
    with reporting_damage(path):
        return NetworkAgent.from_saved(saved)
