"""What a user should know before a run, and why one may have fallen short."""

import numpy as np

from distmaze.a3c.defaults import for_delay, steps_to_remember
from distmaze.a3c.exploration import Plan, exploration_level
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.setup import Setup
from distmaze.runs.run import Run
from distmaze.settings import MOST_TRIES
from distmaze.world.gym_tasks import GymTask
from distmaze.world.performance import LAST_PART, Performance

_WELL_SHORT = 0.9
_STILL_EXPLORING = 0.1  # a level at which the bonus costs a good part of the score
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
    enough = for_delay(steps_to_remember(task))["learning.t_max"]
    if t_max >= min(enough, _ROLLOUT_OVER_SPAN * task.memory_span, task.steps):
        return ""
    return (
        f"the task needs something remembered for about {task.memory_span} steps, and gradients flow back through "
        f"only learning.t_max = {t_max}. Try --set learning.t_max={enough}"
    )


def after_training(run: Run, performance: Performance, state: ServerState) -> list[str]:
    task, learning, score = run.task, run.settings.learning, run.task.score(performance.reward)
    if isinstance(task, GymTask):
        cut = task.limit_is_ours and performance.length > 0.99 * task.steps
        return [f"{task.name} sets no time limit, so episodes were cut at {task.steps:,} steps; set task.steps."] * cut
    if not score < _WELL_SHORT:
        return []
    found, curve, demands = task.references, run.curve, task.demands
    known = ~np.isnan(curve["score"])
    earlier = (
        np.interp((1 - LAST_PART) * state.steps, curve["steps"][known], curve["score"][known]) if known.any() else 0
    )
    longer = f"--steps {4 * state.steps:.0e}".replace("e+0", "e").replace("e+", "e")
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
    elif exploration_level(Plan.of(run.settings), state.steps, float(state.ledger["explored"])) > _STILL_EXPLORING:
        cause = f"it was still exploring. Go on with --resume {run.folder} {longer}"
    elif score - earlier > 0.01 or state.steps < run.settings.run.steps_per_worker:
        cause = f"it was still rising. Go on with --resume {run.folder} {longer}"
    else:
        cause = f"it settled on a lesser reward. Try another --seed, or {wider}"
    cause += f". The task also needs memory: {_ADD_MEMORY}" * (hobbled and _ADD_MEMORY not in cause)
    return [f"The run ended well short, at a score of {score:.2f}. Likely cause: {cause}."]
