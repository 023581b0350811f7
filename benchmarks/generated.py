"""Varied, fully observed tasks from a seed: `python -m benchmarks.generated SEED` prints one."""

import sys

import numpy as np
import tomli_w
from scipy import ndimage

MOVES = ["north", "east", "south", "west"]


def _distances(floor: np.ndarray, start: tuple[int, int]) -> np.ndarray:
    """Moves from `start` to each cell; -1 where no path leads."""
    distance = np.full(floor.shape, -1)
    distance[start] = 0
    while (fresh := ndimage.binary_dilation(distance >= 0, mask=floor) & (distance < 0)).any():
        distance[fresh] = distance.max() + 1
    return distance


def _floor(random: np.random.Generator) -> np.ndarray:
    """A track, an open field, or the largest connected part of a field with holes."""
    if random.random() < 0.2:
        return np.ones((1, random.integers(6, 36)), bool)
    while True:
        parts, _ = ndimage.label(random.random(random.integers(3, 14, 2)) >= random.choice([0, 0.15, 0.3]))
        if (sizes := np.bincount(parts.ravel(), minlength=2)[1:]).max() >= 8:
            return parts == 1 + sizes.argmax()


def generate(seed: int) -> str:
    """The text of a task file. Size, distance, reward size and sign, hazards, rival ports and chance all vary."""
    random = np.random.default_rng(seed)
    floor = _floor(random)
    cells = [tuple(cell) for cell in random.permutation(np.argwhere(floor))]
    start = cells.pop()
    unit = float(10.0 ** random.integers(-2, 3))  # of reward
    distance = _distances(floor, start)
    pokes, once, costly = random.random(3) < (0.6, 0.45, 0.35)

    def name(cell: tuple[int, int]) -> str:
        return f"r{cell[0] + 1}c{cell[1] + 1}"

    def take(nearest: float, farthest: float) -> tuple[int, int]:
        cell = next((cell for cell in cells if nearest <= distance[cell] <= farthest), cells[0])
        cells.remove(cell)
        return cell

    goals = [take(distance.max() / 2, np.inf) for _ in range(random.choice([1, 1, 1, 2, 3]))]
    textures = list("ABC"[: len(goals)])
    far = max(int(distance[goal]) for goal in goals) + 1
    after = {"end": True} if once else {"chamber": name(start), "texture": textures}

    def port(cell: tuple[int, int], size: float, **when: str) -> dict:
        chance = float(random.choice([1, 1, 0.8, 0.5]))
        outcomes = [{"chance": chance, "reward": size * unit} | after]
        if chance < 1:
            outcomes.append({"chance": 1 - chance} | after)
        arrival = {"action": "nosepoke", "chamber": name(cell)} if pokes else {"into": name(cell)}
        return {"when": arrival | when, "then": outcomes}

    prize = 0 if once and costly and random.random() < 0.4 else 1  # with none, the aim is to escape the cost
    rules = [port(goal, prize, texture=texture) for goal, texture in zip(goals, textures, strict=True)]
    if prize and random.random() < 0.4:
        rival = take(1, far / 3)
        share = round(random.uniform(0.2, 0.7) * (1 if once else (distance[rival] + 1) / far), 3)
        rules.append(port(rival, float(share)))
    for hazard in ({"reward": -unit * float(random.choice([0.5, 2, 10]))}, {"reward": -unit, "end": True}):
        if random.random() < 0.35:
            placed = []
            for cell in cells[: 1 + len(cells) // 10]:  # only where a way round is left
                floor[cell] = False
                around = _distances(floor, start)
                if all(around[goal] >= 0 for goal in goals):
                    placed.append(cell)
                else:
                    floor[cell] = True
            cells = [cell for cell in cells if cell not in placed]
            if placed:
                rules.append({"when": {"into": list(map(name, placed))}, "then": hazard})
    if random.random() < 0.2 and cells:
        slip = [{"chance": 0.8}, {"chance": 0.2, "chamber": name(start)}]
        rules.append({"when": {"chamber": name(cells[0])}, "then": slip})
    if costly:
        rules.append({"when": {}, "then": {"reward": -unit * round(random.uniform(0.05, 0.4) / far, 4)}})
    table = {
        "map": "\n".join(" ".join(row) for row in np.where(distance >= 0, "+", ".")),
        "textures": textures,
        "actions": [*MOVES, "stay", "nosepoke"] if pokes else MOVES,
        "start": {"chamber": name(start)},
        "steps": int(max(50, far * random.integers(4, 11))),
        "rule": rules,
    }
    return tomli_w.dumps(table, multiline_strings=True)


if __name__ == "__main__":
    print(generate(int(sys.argv[1])), end="")
