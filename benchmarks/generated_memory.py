"""Varied tasks with delays and hidden state, from a seed: `python -m benchmarks.generated_memory SEED` prints one."""

import sys

import numpy as np
import tomli_w

SHORTEST_DELAY, LONGEST_DELAY = 5, 100


def matching(
    delay: int,
    choices: int = 2,
    trials: int = 1,
    shift: int = 0,
    wrong: float = 0.0,
    sample_reward: float = 0.0,
    free_delay: bool = False,
    distractors: bool = False,
) -> dict:
    """Delayed match to sample; with a `shift`, the port that many places on pays.

    In a free delay every action is on offer, and does nothing. Distractors are cues that flash during the delay.
    """
    ports = [f"port{number}" for number in range(choices)]
    in_delay = [*ports, "wait"] if free_delay else ["wait"]
    next_trial = {"chamber": "sample", "cue": ports, "waited": 0, "end_trial": True}
    after = next_trial if trials > 1 else {"end": True}
    in_between = {"cue": [*ports, "none"] if distractors else "none"}
    rules = [
        {"when": {"chamber": "sample"}, "then": {"held": "cue", "waited": 1, "reward": sample_reward} | in_between},
        {
            "when": {"chamber": "delay", "if": f"waited < {delay}"},
            "then": {"chamber": "delay", "waited": "waited + 1"} | in_between,
        },
        {"when": {"chamber": "delay"}, "then": {"cue": "none"}},
    ]
    for number, port in enumerate(ports):
        paying = {"chamber": "test", "held": port, "action": ports[(number + shift) % choices]}
        rules.append({"when": paying, "then": {"reward": 1, "note": {"correct": True}} | after})
    rules.append({"when": {"chamber": "test"}, "then": {"reward": wrong, "note": {"correct": False}} | after})
    return {
        "start": {"chamber": "sample", "cue": ports},
        "steps": trials * (delay + 2),
        "graph": {
            "sample": {"wait": "delay"},
            "delay": dict.fromkeys(in_delay, "test"),
            "test": dict.fromkeys(ports, "sample"),
        },
        "variables": {"cue": {"names": ["none", *ports], "shown": True}, "held": ports, "waited": {"count": delay}},
        "rule": rules,
    }


def t_maze(stem: int, trials: int, wrong: float) -> dict:
    """The cue is felt only at the foot of the stem, and names the arm that pays."""
    stem_cells = [f"stem{number}" for number in range(stem)]
    after = {"chamber": "start", "texture": ["A", "B"], "end_trial": True} if trials > 1 else {"end": True}
    reward = f"1 if (into == left) == (texture == A) else {wrong}"
    return {
        "map": "\n".join(["left junction right", *(f". {cell} ." for cell in stem_cells), ". start ."]),
        "actions": ["north", "east", "south", "west"],
        "textures": ["A", "B"],
        "floors": {"plain": [*stem_cells, "junction"]},
        "start": {"chamber": "start"},
        "steps": (stem + 2) * max(trials, 4),
        "rule": [{"when": {"into": ["left", "right"]}, "then": {"reward": reward} | after}],
    }


def alternation(delay: int, trials: int) -> dict:
    """The side that was not chosen last pays, after a wait in the start box."""
    choose = {"reward": "action != last", "last": "action", "waited": 1, "end_trial": True}
    return {
        "start": {"chamber": "choice", "last": ["left", "right"]},
        "steps": max(trials, 4) * (delay + 1),
        "graph": {"choice": {"left": "box", "right": "box"}, "box": {"wait": "choice"}},
        "variables": {"last": ["left", "right"], "waited": {"count": delay}},
        "rule": [
            {"when": {"chamber": "choice"}, "then": choose},
            {"when": {"if": f"waited < {delay}"}, "then": {"chamber": "box", "waited": "waited + 1"}},
        ],
    }


def lever(distance: int, trials: int) -> dict:
    """A lever at one end of a track arms the port at the other, unseen."""
    collect = {"action": "nosepoke", "chamber": "port", "memory": "armed"}
    return {
        "map": " ".join(["lever", *["+"] * distance, "port"]),
        "memory": ["idle", "armed"],
        "start": {"chamber": "port"},
        "steps": 2 * (distance + 2) * max(trials, 4),
        "rule": [
            {"when": {"action": "nosepoke", "chamber": "lever"}, "then": {"memory": "armed"}},
            {"when": collect, "then": {"reward": 1, "memory": "idle"}},
        ],
    }


def generate(seed: int) -> str:
    """The text of a task file. The paradigm, the delay, the trials per session and the penalty all vary."""
    random = np.random.default_rng(seed)
    delay = round(np.exp(random.uniform(np.log(SHORTEST_DELAY), np.log(LONGEST_DELAY))))
    trials = int(random.choice([1, 1, 3, 6]))
    wrong = float(random.choice([0, 0, -0.5, -1]))
    paradigm = random.choice(["matching", "t_maze", "alternation", "lever"], p=[0.55, 0.2, 0.15, 0.1])
    if paradigm == "matching":
        choices = int(random.integers(2, 5))
        table = matching(
            delay,
            choices,
            trials,
            shift=int(random.integers(choices)),
            wrong=wrong,
            sample_reward=float(random.choice([0, 0, 0.2])),
            free_delay=random.random() < 0.5,
            distractors=random.random() < 0.25,
        )
    elif paradigm == "t_maze":
        table = t_maze(int(random.integers(4, 31)), trials, wrong)
    elif paradigm == "alternation":
        table = alternation(delay, trials)
    else:
        table = lever(int(random.integers(3, 13)), trials)
    return tomli_w.dumps(table, multiline_strings=True)


if __name__ == "__main__":
    print(generate(int(sys.argv[1])), end="")
