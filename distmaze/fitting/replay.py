"""Taking a model through an animal's steps, just as a study takes a model animal through its phases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distmaze.agents.learner import Learner
from distmaze.agents.running.loops import Steps
from distmaze.agents.running.record import is_own
from distmaze.fitting.models import Model
from distmaze.fitting.subjects import Subject, all_observations
from distmaze.world.task import Names, Task, matching


class Stretch(NamedTuple):
    """Consecutive steps in one task. Its observations are numbered in the order in which the animal met them."""

    task: Task
    steps: Steps


class Replayed(NamedTuple):
    """What a model made of each step."""

    chances: np.ndarray  # [steps, actions]
    signals: dict[str, np.ndarray]  # `value` and `td_error`


def stretches_of(model: Model, tasks: Sequence[Task], subject: Subject) -> list[Stretch]:
    """The animal's steps, cut wherever its task changes."""
    longest_episode = int(np.diff(np.flatnonzero(subject.steps.last), prepend=-1).max())
    starts = np.flatnonzero(np.diff(subject.task, prepend=-1)).tolist()
    stops = [*starts[1:], len(subject.task)]
    met = [tasks[subject.task[start]] for start in starts]
    own_number = matching(all_observations(tasks), all_observations(met)).astype(np.uint32)
    steps = subject.steps._replace(seen=own_number[subject.steps.seen], following=own_number[subject.steps.following])

    stretches = []
    for task, start, stop in zip(met, starts, stops, strict=True):
        # A shipped rule uses the time limit only to make room for an episode. A user's may read it for any purpose.
        limit = max(longest_episode, task.steps) if is_own(model.method.family) else longest_episode
        roomy = replace(task, model=task.model._replace(steps=limit))
        stretches.append(Stretch(roomy, Steps(*(column[start:stop] for column in steps))))
    return stretches


def replay(learner: Learner, stretches: Sequence[Stretch]) -> Replayed:
    """`learner` has no experience, and is in the first stretch's task."""
    parts: list[Replayed] = []
    for stretch in stretches:
        if parts:
            learner = learner.placed_in(stretch.task)
        parts.append(Replayed(*learner.replay_steps(stretch.steps)))
    signals = {name: np.concatenate([part.signals[name] for part in parts]) for name in parts[0].signals}
    return Replayed(np.concatenate([part.chances for part in parts]), signals)


def offers_in(task: Task, names: Names) -> dict[int, np.ndarray]:
    """The actions that the task offers on each of its observations, by that observation's place among `names`."""
    return dict(zip(matching(task.observation_names, names).tolist(), task.model.offered, strict=True))
