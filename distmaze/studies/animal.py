"""One model animal, taken through the phases of an experiment."""

from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from distmaze.agents.learner import UNLIMITED
from distmaze.studies import a3c_animal
from distmaze.studies.criterion import Watch
from distmaze.studies.groups import Group
from distmaze.world.trials import Log

_FIRST_SESSIONS = 4  # with a criterion, a tabular animal goes on for this many and then twice as many each time


class Life(NamedTuple):
    logs: list[Log]  # one for each phase
    maps: dict[str, np.ndarray]  # of what a tabular example has learned by the end
    losses: a3c_animal.Losses | None


def run_phases(group: Group, seed: int, example: bool) -> Life:
    """Take one animal through all of its group's phases. Maps are made only for an `example`."""
    maps: dict[str, np.ndarray] = {}
    if group.method:
        return Life(list(_tabular(group, seed, maps if example else None)), maps, None)
    losses = a3c_animal.Losses()
    return Life(list(a3c_animal.live(group, seed, losses)), maps, losses)


def _tabular(group: Group, seed: int, maps: dict[str, np.ndarray] | None) -> Iterator[Log]:
    learner = group.learner(seed)
    for number, phase in enumerate(group.phases):
        learner = learner.placed_in(phase.task, phase.settings) if number else learner
        learner.rule.learns = phase.entry.learn
        learner.rule.draws_at_limit = phase.settings.legacy.draw_at_limit  # no table of trials could hold that draw
        watch, logs = Watch(phase) if phase.entry.until else None, []
        first, sessions = learner.steps, _FIRST_SESSIONS if watch else UNLIMITED // 2
        budget, episodes = (
            first + (phase.entry.steps or UNLIMITED),
            learner.episodes + (phase.entry.episodes or UNLIMITED),
        )
        while learner.steps < budget and learner.episodes < episodes:
            earlier, until = deepcopy(learner) if watch else learner, min(episodes, learner.episodes + sessions)
            log = learner.logged(budget, until)
            if watch and (stop := watch.stop(log["outcome"], log["step"])):  # the same steps again, up to there
                learner, budget = earlier, first + stop
                log = learner.logged(budget, until)
            logs.append(log)
            sessions *= 2
        log = np.concatenate(logs)
        model, outcomes = phase.task.model, log["outcome"]
        facts = (one[outcomes] for one in (model.reward, model.ends, model.ends_trial))
        signals = learner.signals(log, *facts, np.roll(log["step"], -1) == 0)  # type: ignore[call-arg]
        yield Log.of(outcomes, log["step"], model.ends_trial, [*signals.values(), log["updates"]])
    if maps is not None:
        maps |= learner.maps()
