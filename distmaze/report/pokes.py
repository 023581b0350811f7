"""The figure of where an agent pokes, in each hidden state."""

import numpy as np
import polars as pl

from distmaze.pictures.maze import shortened
from distmaze.report.behaviour import Behaviour
from distmaze.report.exhibit import Exhibit, Figure, caption_of
from distmaze.world.drawing import PALETTE
from distmaze.world.model import Model

_MOST_PORTS = 12
_MOST_HIDDEN_STATES = 7


def pokes_by_port(label: str, behaviour: Behaviour) -> Exhibit | None:
    """Pokes per episode at each port, which is a chamber where a poke can be rewarded. None if there is no port."""
    counts = _count_pokes(behaviour)
    if counts.is_empty():
        return None
    ports = counts["port"].unique(maintain_order=True).to_list()
    by_hidden_state = counts.partition_by("memory")

    figure = Figure(6.5, 3)
    axes = figure.subplots()
    slot = 0.8 / len(by_hidden_state)
    width = 0.75 / len(by_hidden_state)
    swatches = []
    for number, part in enumerate(by_hidden_state):
        x = np.arange(len(ports)) - 0.4 + (number + 0.5) * slot
        colour = PALETTE[number]
        solid = axes.bar(x, part["could_pay"], width, color=colour)
        axes.bar(x, part["dry"], width, bottom=part["could_pay"], facecolor="white", edgecolor=colour, hatch="////")
        swatches.append(solid[0])
    axes.use_sticky_edges = False
    axes.set_ylim(bottom=0)
    axes.set_xticks(range(len(ports)), [shortened(port, 14) for port in ports])
    axes.set(xlabel="Port", ylabel="Pokes per episode", xlim=(-0.75, len(ports) - 0.25))
    hidden_states = [part["memory"][0] for part in by_hidden_state]
    figure.legend(swatches, hidden_states, title="Hidden state", loc="outside right upper")
    caption = caption_of(behaviour.basis, "Solid: pokes that could be rewarded. Hatched: pokes that could not.")
    return Exhibit(f"Pokes by port and hidden state: {label}", caption, figure, counts)


def _count_pokes(behaviour: Behaviour) -> pl.DataFrame:
    """A row for each hidden state and port."""
    task = behaviour.task
    layout = behaviour.layout
    if "nosepoke" not in task.actions:
        return pl.DataFrame()
    poke = task.actions.index("nosepoke")
    pokes = behaviour.action_counts[:, poke]
    can_pay = _greatest_rewards(task.model)[:, poke] > 0
    chamber = layout.state_parts[:, 0]
    memory = layout.state_parts[:, 2]
    ports = np.unique(chamber[can_pay])[:_MOST_PORTS]

    rows = []
    for number, hidden_state in enumerate(layout.memory[:_MOST_HIDDEN_STATES]):
        for port in ports:
            here = (chamber == port) & (memory == number)
            rows.append(
                {
                    "port": layout.maze.chambers.names[port],
                    "memory": hidden_state,
                    "could_pay": pokes[here & can_pay].sum(),
                    "dry": pokes[here & ~can_pay].sum(),
                }
            )
    return pl.DataFrame(rows)


def _greatest_rewards(model: Model) -> np.ndarray:
    """[states, actions] the greatest reward among the outcomes of each."""
    of_each_row = np.maximum.reduceat(model.reward, model.first[:-1].astype(int))
    return of_each_row[:-1].reshape(model.states, model.actions)  # the last row draws the first state
