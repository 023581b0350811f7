"""What a user should know before a run, and why one may have fallen short."""

import numpy as np

from distmaze.a3c.defaults import t_max_for_memory
from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.setup import Setup
from distmaze.runs.run import Run
from distmaze.settings import MOST_TRIES
from distmaze.world.exact.performance import LAST_PART, Performance
from distmaze.world.gym.tasks import GymTask

_WELL_SHORT = 0.9
_STILL_EXPLORING = 0.1  # a level at which the bonus costs a good part of the score
_NO_BETTER = 0.05  # of the score, which is about the error of a sampled one
_ROLLOUT_OVER_SPAN = 1.25  # below this, few delays lie wholly within a rollout
_ADD_MEMORY = "--config memory adds a recurrent layer"


def before_training(setup: Setup) -> list[str]:
    found = setup.task.references
    notes = found.notes()
    if isinstance(setup.task, GymTask) and setup.settings.run.serial and not setup.task.repeats:
        notes.append(f"{setup.task.name} ignores its seed, so this run will not repeat; draw from its self.np_random.")
    if setup.codes and (shared := setup.codes.shared()):
        notes.append(f"{shared:,} observations share their input code; raise input.place_cells to part them.")
    if found.needs_memory and not setup.architecture.memory:
        best = found.score(found.best_memoryless)
        notes.append(f"This task needs memory: without it the best score found is {best:.2f}. {_ADD_MEMORY}.")
    if short := _short_rollouts(setup):
        notes.append(f"Memory may not be learned: {short}.")
    return notes


def _short_rollouts(setup: Setup) -> str:
    """The cause and its remedy, if a recurrent network's gradients cannot span the task's delay."""
    task, t_max = setup.task, setup.settings.learning.t_max
    if isinstance(task, GymTask) or not setup.architecture.memory:
        return ""
    if t_max >= min(_ROLLOUT_OVER_SPAN * task.memory_span, task.steps):
        return ""
    return (
        f"the task needs something remembered for about {task.memory_span} steps, and a rollout of learning.t_max = "
        f"{t_max} seldom or never holds a whole delay. Try --set learning.t_max={t_max_for_memory(task)}"
    )


def _late_gain(run: Run, steps: int) -> float:
    """How far the score rose from the last fifth of the curve but one to the last, less twice its standard error."""
    curve = run.curve
    known = ~np.isnan(curve["score"])
    scores, fifths_left = curve["score"][known], (1 - curve["steps"][known] / steps) / LAST_PART
    last, earlier = scores[fifths_left < 1], scores[(fifths_left >= 1) & (fifths_left < 2)]
    if not (len(last) and len(earlier)):
        return np.inf
    noise = np.diff(last).std() / np.sqrt(len(last)) if len(last) > 1 else 0.0
    return float(last.mean() - earlier.mean() - 2 * noise)


def after_training(run: Run, performance: Performance, state: ServerState) -> list[str]:
    task, learning, score = run.task, run.settings.learning, run.task.score(performance.reward)
    if isinstance(task, GymTask):
        cut = task.limit_is_ours and performance.length > 0.99 * task.steps
        return [f"{task.name} sets no time limit, so episodes were cut at {task.steps:,} steps; set task.steps."] * cut
    if not score < _WELL_SHORT:
        return []
    found, demands = task.references, task.demands
    more_steps = max(4 * state.steps, 2 * run.settings.run.steps_per_worker)
    longer = f"--steps {more_steps:.0e}".replace("e+0", "e").replace("e+", "e")
    wider = f"--set exploration.bonus={3 * (run.settings.exploration.bonus or 1 - demands.discount):.2g}"
    if tries := run.settings.exploration.tries:
        wider = f"a longer search, with --set exploration.tries={min(4 * tries, MOST_TRIES)} {longer}"
    hobbled = found.needs_memory and not run.setup.architecture.memory
    if state.ledger["rewarded_steps"] == 0 and task.model.reward.max() > 0:
        cause = f"it never met a reward. Try {longer}, or {wider}"
    elif hobbled and score > _WELL_SHORT * found.score(found.best_memoryless):
        cause = f"the task needs memory, and this agent has none. {_ADD_MEMORY}"
    elif short := _short_rollouts(run.setup):
        cause = short
    elif found.ceiling_is_a_bound and score > _WELL_SHORT * found.score(found.ceiling_low):
        cause = "the ceiling is only a bound, and the agent is near the best that is known to be possible"
    elif task.score(demands.values(learning.discount).reward * demands.unit) < _WELL_SHORT:
        cause = f"at a discount of {learning.discount:g} a lesser reward is worth more. Try --set learning.discount="
        cause += f"{max(demands.discount, (3 + learning.discount) / 4):.4g}"
    elif level_of_run(run.settings, state.ledger) > _STILL_EXPLORING:
        cause = f"it was still exploring. Go on with --resume {run.folder} {longer}"
    elif _late_gain(run, state.steps) > 0.01 or state.steps < run.settings.run.steps_per_worker:
        cause = f"it was still rising. Go on with --resume {run.folder} {longer}"
    elif found.needs_memory and not hobbled and score < found.score(found.best_memoryless) + _NO_BETTER:
        cause = f"it does no better than an agent with no memory can. Try another --seed, or {wider}"
        if task.memory_need.fetched:
            cause += ". The cue has to be fetched; it helps to train first with the cue on the way, as in shaping"
    else:
        cause = f"it settled on a lesser reward. Try another --seed, or {wider}"
    cause += f". The task also needs memory: {_ADD_MEMORY}" * (hobbled and _ADD_MEMORY not in cause)
    return [f"The run ended well short, at a score of {score:.2f}. Likely cause: {cause}."]
