"""What a user should know before a run, and why one may have fallen short."""

import numpy as np

from distmaze.a3c.defaults import t_max_for_memory
from distmaze.a3c.exploration import level_of_run
from distmaze.a3c.ledger import ServerState
from distmaze.a3c.setup import Setup
from distmaze.runs.run import Run
from distmaze.settings import MOST_TRIES, Settings
from distmaze.world.exact.performance import LAST_PART, Performance
from distmaze.world.gym.tasks import GymTask
from distmaze.world.task import Task

_WELL_SHORT = 0.9
_STILL_EXPLORING = 0.1  # a level at which the bonus costs a good part of the score
_NO_BETTER = 0.05  # of the score, which is about the error of a sampled one
_ROLLOUT_OVER_SPAN = 1.25  # below this, few delays lie wholly within a rollout
_ADD_MEMORY = "--config memory adds a recurrent layer"


def before_training(setup: Setup) -> list[str]:
    """Warnings about a task and settings that may not suit each other."""
    task = setup.task
    references = task.references
    notes = references.notes()
    if isinstance(task, GymTask) and setup.settings.run.serial and not task.repeats:
        notes.append(f"{task.name} ignores its seed, so this run will not repeat; draw from its self.np_random.")
    if setup.codes and (shared := setup.codes.shared()):
        notes.append(f"{shared:,} observations share their input code; raise input.place_cells to tell them apart.")
    if _lacks_memory(setup):
        best = references.score(references.best_memoryless)
        notes.append(f"This task needs memory: without it the best score found is {best:.2f}. {_ADD_MEMORY}.")
    if short := _short_rollouts(setup):
        notes.append(f"Memory may not be learned: {short}.")
    return notes


def _lacks_memory(setup: Setup) -> bool:
    return setup.task.references.needs_memory and not setup.architecture.memory


def _short_rollouts(setup: Setup) -> str:
    """The cause and its remedy, if a recurrent network's gradients cannot span the task's delay."""
    task = setup.task
    t_max = setup.settings.learning.t_max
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
    scores = curve["score"][known]
    fifths_left = (1 - curve["steps"][known] / steps) / LAST_PART
    last = scores[fifths_left < 1]
    earlier = scores[(fifths_left >= 1) & (fifths_left < 2)]
    if not (len(last) and len(earlier)):
        return np.inf
    noise = np.diff(last).std() / np.sqrt(len(last)) if len(last) > 1 else 0.0
    return float(last.mean() - earlier.mean() - 2 * noise)


def after_training(run: Run, performance: Performance, state: ServerState) -> list[str]:
    """Notes on a finished run that did badly: the likely cause, and what to try."""
    task = run.task
    if isinstance(task, GymTask):
        if task.limit_is_ours and performance.length > 0.99 * task.steps:
            return [f"{task.name} sets no time limit, so episodes were cut at {task.steps:,} steps; set task.steps."]
        return []
    score = task.score(performance.reward)
    if np.isnan(score) or score >= _WELL_SHORT:
        return []
    cause = _likely_cause(run, task, score, state)
    if _lacks_memory(run.setup) and _ADD_MEMORY not in cause:
        cause += f". The task also needs memory: {_ADD_MEMORY}"
    return [f"The run ended well short, at a score of {score:.2f}. Likely cause: {cause}."]


def _likely_cause(run: Run, task: Task, score: float, state: ServerState) -> str:
    """The first explanation of a low score that fits, with its remedy."""
    settings, references, demands = run.settings, task.references, task.demands
    memoryless_score = references.score(references.best_memoryless)
    longer = _longer_run(settings, state)
    explore_more = _more_exploration(settings, task, longer)

    if state.ledger["rewarded_steps"] == 0 and task.model.reward.max() > 0:
        return f"it never met a reward. Try {longer}, or {explore_more}"
    if _lacks_memory(run.setup) and score > _WELL_SHORT * memoryless_score:
        return f"the task needs memory, and this agent has none. {_ADD_MEMORY}"
    if short := _short_rollouts(run.setup):
        return short
    if references.ceiling_is_a_bound and score > _WELL_SHORT * references.score(references.ceiling_low):
        return "the ceiling is only a bound, and the agent is near the best that is known to be possible"

    discount = settings.learning.discount
    best_at_discount = demands.values(discount).reward * demands.unit
    if task.score(best_at_discount) < _WELL_SHORT:
        higher = max(demands.discount, (3 + discount) / 4)
        return f"at a discount of {discount:g} a smaller reward is worth more. Try --set learning.discount={higher:.4g}"

    if level_of_run(settings, state.ledger) > _STILL_EXPLORING:
        return f"it was still exploring. Go on with --resume {run.folder} {longer}"
    if _late_gain(run, state.steps) > 0.01 or state.steps < settings.run.steps_per_worker:
        return f"it was still rising. Go on with --resume {run.folder} {longer}"
    if references.needs_memory and run.setup.architecture.memory and score < memoryless_score + _NO_BETTER:
        cause = f"it does no better than an agent with no memory can. Try another --seed, or {explore_more}"
        if task.memory_need.fetched:
            cause += ". The cue has to be fetched; it helps to train first with the cue on the way, as in shaping"
        return cause
    return f"it settled on a smaller reward. Try another --seed, or {explore_more}"


def _longer_run(settings: Settings, state: ServerState) -> str:
    """The flag for a much longer run, such as `--steps 4e6`."""
    steps = max(4 * state.steps, 2 * settings.run.steps_per_worker)
    digit, exponent = f"{steps:.0e}".split("e")
    return f"--steps {digit}e{int(exponent)}"


def _more_exploration(settings: Settings, task: Task, longer: str) -> str:
    exploration = settings.exploration
    if exploration.tries:
        return f"a longer search, with --set exploration.tries={min(4 * exploration.tries, MOST_TRIES)} {longer}"
    bonus = exploration.bonus or 1 - task.demands.discount
    return f"--set exploration.bonus={3 * bonus:.2g}"
