"""Five results of Sutton and Barto's "Reinforcement Learning: An Introduction" (2nd edition), from arrays.

python examples/sutton_barto.py [FILE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from distmaze import Learner, exact_values, task_from_arrays

NO_LIMIT = 10_000  # steps; the book's episodes have no time limit
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")


def random_walk(states, left_reward):
    """A row of states with an end on each side. The one action steps left or right at random; the right end pays 1."""
    size = states + 2
    left_or_right = (np.eye(size, k=1) + np.eye(size, k=-1)) / 2
    moves = left_or_right[:, None]  # [states, one action, states]
    rewards = np.zeros_like(moves)
    rewards[..., 0] = left_reward
    rewards[..., -1] = 1
    return task_from_arrays(moves, rewards, start=size // 2, steps=NO_LIMIT, terminal=[0, size - 1])


def walk_errors(task, method, runs, episodes, **settings):
    """RMS error over the inner states after each episode, averaged over runs."""
    truth = exact_values(task, task.model.uniform_policy(), 1.0).values
    errors = np.zeros((runs, episodes))
    for run in range(runs):
        learner = Learner(task, method, run, discount=1, **settings)
        values = np.array([learner.learn(episodes=1).values for _ in range(episodes)])
        inner_errors = (values - truth)[:, 1:-1]
        errors[run] = np.sqrt((inner_errors**2).mean(axis=1))
    return errors.mean(axis=0)


def five_state_walk(runs):
    """Example 6.2 and Figure 6.2: the errors of TD and Monte Carlo by episode, online and in batches."""
    task = random_walk(5, 0)
    curves = {}
    for step in (0.05, 0.1):
        curves[f"TD, step {step}"] = walk_errors(task, "td0", runs, 100, step_size=step, initial_value=0.5)
    for step in (0.02, 0.04):
        curves[f"MC, step {step}"] = walk_errors(task, "mc_every_visit", runs, 100, step_size=step, initial_value=0.5)
    curves["batch TD"] = walk_errors(task, "batch_td", runs // 3, 100, initial_value=0.5)
    curves["batch MC"] = walk_errors(task, "batch_mc", runs // 3, 100, initial_value=0.5)
    return curves


STEP_SIZES = np.linspace(0.1, 1, 10)


def nineteen_state_walk(runs, trace_decays=(0, 0.4, 0.8, 0.9, 0.95, 1)):
    """Figure 12.3: the offline lambda-return's error over the first 10 episodes, for each step size."""
    task = random_walk(19, -1)

    def mean_error(step, decay):
        return walk_errors(task, "td_lambda_forward", runs, 10, step_size=step, trace_decay=decay).mean()

    return {decay: np.array([mean_error(step, decay) for step in STEP_SIZES]) for decay in trace_decays}


def cliff():
    """A grid of 4 by 12. Each step costs 1. The bottom row between start and goal costs 100, and leads to the start."""
    rows, columns = 4, 12
    states = rows * columns
    start, goal = states - columns, states - 1
    directions = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.zeros((states, len(directions), states))
    rewards = np.full((states, len(directions)), -1.0)
    for state in range(states):
        row, column = divmod(state, columns)
        for action, (down, right) in enumerate(directions):
            following = columns * np.clip(row + down, 0, rows - 1) + np.clip(column + right, 0, columns - 1)
            if start < following < goal:
                following = start
                rewards[state, action] = -100
            moves[state, action, following] = 1
    return task_from_arrays(moves, rewards, start, NO_LIMIT, terminal=[goal])


def cliff_walking(runs):
    """Example 6.6: each method's mean online return by episode, and its greedy policies' median return."""
    task = cliff()
    results = {}
    for method in ("sarsa", "q_learning"):
        learners = [Learner(task, method, run, discount=1, epsilon=0.1, step_size=0.5) for run in range(runs)]
        totals = [[learner.learn(episodes=1).total_reward for _ in range(500)] for learner in learners]
        greedy = np.median([task.evaluate(learner.greedy_policy()) for learner in learners[:9]])
        results[method] = np.diff(totals, prepend=0).mean(axis=0), greedy
    return results


def maximisation_bias(runs):
    """Figure 6.5: how often the agent goes left from A. B's ten actions pay N(-0.1, 1), as 40 equal quantiles."""
    quantiles = norm.ppf((np.arange(40) + 0.5) / 40)
    moves, rewards = np.zeros((2, 42, 10, 42))
    # State 0 is A, state 1 is B, and there is a terminal state for each quantile.
    moves[0, 0, 1] = 1  # left
    moves[0, 1, 2] = 1  # right
    moves[1, :, 2:] = 1 / 40
    rewards[1, :, 2:] = quantiles / quantiles.std() - 0.1
    task = task_from_arrays(moves, rewards, start=0, steps=2, terminal=range(2, 42))
    results = {}
    for method in ("q_learning", "double_q"):
        learners = (Learner(task, method, run, discount=1, epsilon=0.1, step_size=0.1) for run in range(runs))
        steps = [[learner.learn(episodes=1).steps for _ in range(300)] for learner in learners]
        results[method] = np.diff(steps, prepend=0).mean(axis=0) - 1  # going left takes two steps
    return results


def importance_sampling(runs, episodes=(1, 3, 10, 30, 100, 300, 1000, 3000)):
    """Example 5.5: estimates [runs, episodes] of a value of 1, where ordinary sampling's variance is infinite."""
    moves, rewards = np.zeros((2, 2, 2, 2))
    moves[0, 0] = [0.9, 0.1]  # left usually leads back, and else ends the episode with a reward
    rewards[0, 0, 1] = 1
    moves[0, 1] = [0, 1]  # right ends it with none
    task = task_from_arrays(moves, rewards, 0, NO_LIMIT, terminal=[1])
    policies = {"policy": np.array([[1, 0], [1, 0]]), "behaviour": task.model.uniform_policy()}
    results = {}
    for method in ("mc_ordinary", "mc_weighted"):
        learners = (Learner(task, method, run, discount=1, **policies) for run in range(runs))
        results[method] = np.array(
            [[one.learn(episodes=n - one.episodes).values[0] for n in episodes] for one in learners]
        )
    return episodes, results


def draw(path):
    """Run every example, and save their figure at `path`."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    panels = iter(figure.subplots(2, 3).ravel())

    def panel(curves, x=None, **labels):
        axes = next(panels)
        for colour, (name, curve) in zip(COLOURS, curves.items(), strict=False):
            axes.plot(np.arange(1, len(curve) + 1) if x is None else x, curve, color=colour, label=name)
        axes.set(**{"xlabel": "Episodes"} | labels)
        axes.legend(ncols=3 if len(curves) > 4 else 1, fontsize="small")

    walk = five_state_walk(100)
    for title, in_batch in (("Five-state walk, online", False), ("Five-state walk, batch", True)):
        panel(
            {name: curve for name, curve in walk.items() if ("batch" in name) == in_batch},
            title=title,
            ylabel="RMS error",
            ylim=(0, 0.25),
        )
    by_decay = {f"λ = {decay}": curve for decay, curve in nineteen_state_walk(100).items()}
    panel(
        by_decay,
        STEP_SIZES,
        title="19-state walk, 10 episodes",
        xlabel="Step size",
        ylabel="RMS error",
        ylim=(0.18, 0.6),
    )
    panel(
        {name: curve for name, (curve, _) in cliff_walking(200).items()},
        title="Cliff walking",
        ylabel="Online return",
        ylim=(-100, 0),
    )
    panel(maximisation_bias(1000), title="Maximisation bias", ylabel="Chance of the wrong choice", ylim=(0, 1))
    episodes, estimates = importance_sampling(1000)
    errors = {name: ((values - 1) ** 2).mean(axis=0) for name, values in estimates.items()}
    panel(
        errors,
        episodes,
        title="Off-policy Monte Carlo",
        ylabel="Mean squared error",
        xscale="log",
        yscale="symlog",
        ylim=(0, 100),
    )
    figure.savefig(path, dpi=90)
    print(path)


if __name__ == "__main__":
    draw(sys.argv[1] if len(sys.argv) > 1 else "sutton_barto.png")
