"""A task in the terminal: its maze, its size, its reference rewards, and a policy on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rich.columns import Columns

from distmaze.errors import DistmazeError
from distmaze.jit import announcing
from distmaze.progress import Listener
from distmaze.settings import Settings
from distmaze.storage.records import as_json
from distmaze.world import drawing
from distmaze.world.loading import finite, task_for
from distmaze.world.task import Task
from launch._terminal import output, print_values


def load_and_solve(source: str, reveal_memory: bool, changes: Mapping[str, Any], listener: Listener) -> Task:
    """The task with `--set` applied. The listener hears of anything in it that its author should know."""
    for key in changes:
        if not key.startswith("task."):
            raise DistmazeError(f"--set: {key} changes nothing in a task; set task.params.NAME or task.steps")
    with announcing(listener.notice):
        settings = Settings().changed({"task.source": source, "task.reveal_memory": reveal_memory}).changed(changes)
        task = finite(task_for(settings))
        references = task.references

    if task.layout:
        for rule in task.layout.idle_rules:
            listener.notice(f"Note: rule {rule} matches only states that no episode reaches.")
    if task.is_exact:
        for note in references.notes():
            listener.notice(note)
    else:
        listener.notice("This task's probabilities drift, so it has no exact values.")
    return task


def print_json(task: Task) -> None:
    """The task's size and reference rewards, for a program to read."""
    facts = {"task": task.name, "actions": task.actions} | _sizes(task) | task.references._asdict()
    print(as_json(facts), end="")


def print_task(task: Task) -> None:
    """The task's description, maze, size and reference rewards, and the best memoryless policy that was found."""
    output.print(f"{task.name}: {task.description}" if task.description else task.name, end="\n\n")
    if task.layout and max(task.layout.maze.grid.shape) <= drawing.MAX_TEXT_SIDE:
        names = [name or "+" for name in drawing.chamber_labels(task.layout.maze)]
        output.print(drawing.as_text(task.layout.maze, names), end="\n\n")
    print_values({name.capitalize(): f"{size:,}" for name, size in _sizes(task).items()})
    print_values({"Actions": " ".join(task.actions)})
    if not task.is_exact:
        return
    rewards = {
        "Optimum": task.optimum,
        "Ceiling": task.ceiling,
        "Best memoryless policy found": task.best_memoryless.reward,
        "Floor": task.floor,
        "Chance": task.chance,
    }
    print_values({name: f"{reward:.6f}" for name, reward in rewards.items()})
    print_policy(task, task.best_memoryless.policy, "Best memoryless policy found")


def print_policy(task: Task, policy: np.ndarray, heading: str) -> None:
    """The most probable action in each chamber, for each texture. Nothing is printed for a large maze."""
    panels = drawing.policy_as_text(task, policy)
    if not panels:
        return
    output.print(f"\n{heading} (● nosepoke, · stay; a probability under 90% is shown)")
    mazes = [f"{title}\n{maze}\n" for title, maze in panels.items()]
    output.print(Columns(mazes, padding=(0, 4)), soft_wrap=False)


def _sizes(task: Task) -> dict[str, int]:
    return {"states": task.states, "observations": task.observations, "steps": task.steps}
