"""From the groups that a study asks for to what their members need, with every fault found before Ray starts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distmaze.a3c import defaults
from distmaze.a3c.agent import NetworkAgent
from distmaze.a3c.setup import Setup
from distmaze.agents import learner
from distmaze.agents.learner import UNLIMITED
from distmaze.agents.methods import Method
from distmaze.agents.prediction import ExactValues, exact_values
from distmaze.errors import DistmazeError, at
from distmaze.runs.policy_file import POLICY, read_policy
from distmaze.settings import Settings
from distmaze.storage import upgrade
from distmaze.studies.design import Design, GroupEntry, TaskEntry
from distmaze.studies.keys import key_of, key_of_phases
from distmaze.studies.phases import PhaseEntry, changes_by_phase
from distmaze.world.gym.tasks import GymTask
from distmaze.world.loading import AnyTask, check_worth_learning, finite, task_for
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

MAX_ANIMAL_STEPS = 10**8
NAMED_POLICIES = ("uniform", "optimal")
_NO_SEARCH = {
    "exploration.bonus": 0.0,
    "exploration.entropy": 0.0,
    "exploration.reward_weight": 1.0,
    "exploration.penalty_weight": None,
}


class Phase(NamedTuple):
    entry: PhaseEntry
    task: Task
    settings: Settings

    @property
    def most_steps(self) -> int:
        return min(self.entry.steps or UNLIMITED, (self.entry.episodes or UNLIMITED) * self.task.steps)


@dataclass(frozen=True)
class Group:
    """All that members share when they differ only in their seed."""

    key: str
    task: AnyTask
    settings: Settings
    method: Method | None = None
    policy: np.ndarray | None = None  # prediction: whose values are wanted
    exact: ExactValues | None = None
    phases: tuple[Phase, ...] = ()  # those that its animals go through
    all_phases: tuple[Phase, ...] = ()  # with those that they skip
    former_key: str | None = None  # under which a folder of an earlier release would hold its members

    @property
    def budget(self) -> int:
        if self.phases:
            copies = 1 if self.method else self.settings.serial_workers * self.settings.learning.environments
            return copies * sum(phase.most_steps for phase in self.phases)
        return self.settings.budget(2 if self.method else self.settings.serial_workers)

    def rough_seconds(self) -> float:
        """Only for cutting the work into batches."""
        settings = self.settings
        row_a_step = not self.method and (settings.network.memory or settings.input.noise != "none")
        seconds_a_step = 4e-7 if row_a_step else 2e-8
        if not self.method:  # with a small batch, the push costs more than its steps
            seconds_a_push = 1e-4 if self.phases else 1e-5
            seconds_a_step += seconds_a_push / (settings.learning.environments * settings.learning.t_max)
        return 0.005 + self.budget * seconds_a_step

    def learner(self, seed: int) -> learner.Learner:
        assert self.method
        family = self.method.family
        task, settings = self.phases[0][1:] if self.phases else (finite(self.task), self.settings)
        return learner.Learner(task, family, seed, policy=self.policy, settings=settings)


class _Tasks:
    """Loads each variant of a task once."""

    def __init__(self, base: Path) -> None:
        self._base, self._loaded = base, dict[str, AnyTask]()

    def __call__(self, entry: TaskEntry, settings: Settings) -> AnyTask:
        settings = settings.changed({"task.source": entry.source, "task.name": entry.label})
        variant = repr((settings.task, settings.legacy))
        if variant not in self._loaded:
            self._loaded[variant] = task_for(settings, base=self._base, text=entry.text)
        return self._loaded[variant]


def make_groups(design: Design, say: Callable[[str], None]) -> list[Group]:
    load, groups, tried = _Tasks(design.base), [], set[object]()
    for entry in design.groups:
        task = load(entry.task, entry.settings)
        try:
            group = _make_group(entry, design, load)
            groups.append(group)
            if isinstance(task, GymTask) and task.name not in tried and not task.repeats:
                tried.add(task.name)
                say(f"{task.name} ignores its seed, so these results will not repeat; draw from its self.np_random.")
            if group.method and group.method.source and group.method not in tried:
                tried.add(group.method)
                if why := group.learner(0).why_slow:
                    say(f"{group.method.name} runs as plain Python, about a thousand times slower: {why}.")
        except DistmazeError as error:
            raise DistmazeError(f"{design.source}: agent {entry.agent.entry.label}: {error}") from None
    for remark in _remarks_on_only(design):
        say(remark)
    if _grid_changes_search(design, groups):
        say(
            "The grid changes the derived exploration.tries, and so how long A3C searches before it settles. "
            "To compare learning alone, set exploration.tries, or turn the search off with exploration.steps=0."
        )
    return groups


def _make_group(entry: GroupEntry, design: Design, load: _Tasks) -> Group:
    """Make one group. One that was asked for in an earlier format is upgraded first."""

    def load_task(source: str | None, settings: Settings) -> AnyTask:
        return load(TaskEntry(source=source) if source else entry.task, settings)

    agent, method, phases = entry.agent, entry.agent.method, design.file.phase
    name, source = (method.without_file, method.source) if method else (None, "")
    old_agent = upgrade.OldAgent(agent.entry.label, name, source, agent.takes)
    upgraded = upgrade.study_group(entry.settings, old_agent, [phase.model_dump() for phase in phases], load_task)
    if upgraded:
        entry = entry._replace(agent=agent._replace(settings=upgraded.settings), settings=upgraded.settings)
        phases = [PhaseEntry.model_validate(phase) for phase in upgraded.phases]

    task = load(entry.task, entry.settings)
    group = _animals(entry, task, phases, load) if phases else _group(entry, task, design.base)
    if upgraded:
        return replace(group, former_key=upgraded.former_key(group.policy))
    return group


def _remarks_on_only(design: Design) -> Iterator[str]:
    for phase in design.file.phase:
        left_out = {one.entry.label: one.settings for one in design.agents if phase.leaves_out(one.entry.label)}
        for agent, settings in left_out.items():
            if phase.is_taken_by(agent, settings):
                yield f"{agent} goes through phase {phase.name} in spite of `only`, because of legacy.take_every_phase."
            else:
                yield f"{agent} skips phase {phase.name}."


def _grid_changes_search(design: Design, groups: list[Group]) -> bool:
    """Whether an agent's searches on one task differ in length without the user having asked for that."""
    tries: dict[tuple[str, str], set[int]] = {}
    for entry, group in zip(design.groups, groups, strict=True):
        is_chosen = "exploration.tries" in entry.agent.settings.given | entry.point
        if not (group.method or is_chosen) and group.settings.exploration.alters_learning:
            tries.setdefault((entry.task.label, entry.agent.entry.label), set()).add(group.settings.exploration.tries)
    return any(len(found) > 1 for found in tries.values())


def _group(entry: GroupEntry, task: AnyTask, base: Path) -> Group:
    (agent, method, _), asked = entry.agent, entry.settings
    if not (agent.predict or asked.legacy.unchecked_task):
        check_worth_learning([task])
    if not method:
        settings = defaults.with_budget(defaults.derive(asked, task), task, asked.serial_workers)
        Setup.of(task, settings)  # refuses what would not fit
        return Group(key_of(task.text, settings, None), task, settings)
    settings, task = learner.derive(method.family, asked, finite(task)), finite(task)
    if not agent.predict:
        return Group(key_of(task.text, settings, method), task, settings, method)
    policy = np.asarray(_policy(agent.predict, task, base))
    key = key_of(task.text, settings, method, policy)
    return Group(key, task, settings, method, policy, exact_values(task, policy, settings.tabular.discount))


def _animals(entry: GroupEntry, task: AnyTask, entries: list[PhaseEntry], load: _Tasks) -> Group:
    """Most settings are derived once, from the first phase that can pay. A phase changes them for its own length."""
    (agent, method, _), asked = entry.agent, entry.settings
    changes = changes_by_phase(entries, agent.label, asked, entry.agent.takes)
    taken = [number for number, one in enumerate(entries) if one.is_taken_by(agent.label, asked)]
    tasks = []
    for one, changed in zip(entries, changes, strict=True):
        with at(f"phase {one.name}"):
            tasks.append(finite(load(TaskEntry(source=one.task) if one.task else entry.task, asked.changed(changed))))
    for number, one in enumerate(entries):
        with at(f"phase {one.name}"):
            tasks[number] = tasks[number].with_actions(tasks[taken[0]].actions)
    check_worth_learning(tasks)
    phases = list(zip(entries, tasks, changes, strict=True))
    # Even if this group skips it: groups that differ in their training must not differ in their settings too.
    first = next((phase for phase in phases if phase[0].learn and phase[1].model.reward.any()), phases[0])
    if method:
        usual = {key: value for key, value in method.family._for_animals(asked).items() if entry.agent.takes(key)}
        settings = learner.derive(method.family, asked.filled(usual), first[1])
        by_phase = {}
    else:
        settings = _a3c_animal_settings(asked, first[0], first[1])
        chosen = entry.agent.settings.changed(entry.point)  # without what a stored study had derived
        own_settings = _a3c_phase_settings(settings, chosen, [phases[number] for number in taken])
        by_phase = dict(zip(taken, own_settings, strict=True))
    all_phases = tuple(
        Phase(one, own, by_phase.get(number, settings).changed(changed))
        for number, (one, own, changed) in enumerate(phases)
    )
    built = tuple(all_phases[number] for number in taken)
    if sum(phase.most_steps for phase in built) > MAX_ANIMAL_STEPS:
        raise DistmazeError(
            f"an animal could take over {MAX_ANIMAL_STEPS:,} steps, which is the limit; shorten a phase"
        )
    _try_phases(built, method)
    keys = [key_of(phase.task.text, phase.settings, method) for phase in built]
    key = key_of_phases(keys, [phase.entry for phase in built])
    return Group(key, task, settings, method, phases=built, all_phases=all_phases)


def _a3c_animal_settings(asked: Settings, phase: PhaseEntry, task: Task) -> Settings:
    """Those that are derived once, from one phase and its task."""
    usual = {"run.workers": 1, "learning.environments": 1}
    settings = defaults.derive(asked.filled(usual), task)
    workers = settings.serial_workers
    if settings.exploration.steps is None:  # tries are counted even on an easy task, as a later phase may explore
        settings = settings.filled({"exploration.tries": defaults.enough_tries(settings, task, workers)})
    return defaults.with_budget(settings, task, workers).without({"run.steps"})


def _a3c_phase_settings(
    settings: Settings, chosen: Settings, phases: list[tuple[PhaseEntry, Task, dict[str, Any]]]
) -> Iterator[Settings]:
    """An animal's settings in each phase's task. Its delay and its need of a search are the task's own.

    `chosen` are those that the user gave the agent; a phase comes with its task and its own changes. No
    phase depends on a later one.
    """
    tries = settings.exploration.tries
    for entry, task, changes in phases:
        asked = chosen.changed(changes).filled({"learning.discount": settings.learning.discount})
        own: dict[str, Any] = _NO_SEARCH | defaults.for_exploration(asked, task)
        if settings.network.memory:
            own["learning.t_max"] = defaults.t_max_for_memory(task)
        # A larger task needs fewer tries of each pair. Were they to rise again, known places would seem new.
        if entry.learn:
            tries = min(tries, defaults.enough_tries(settings, task, settings.serial_workers))
        own["exploration.tries"] = tries
        yield settings.changed({key: value for key, value in own.items() if key not in chosen.given})


def _try_phases(phases: tuple[Phase, ...], method: Method | None) -> None:
    agent = None
    for phase in phases:
        with at(f"phase {phase.entry.name}"):
            TrialReader(phase.task).notes  # noqa: B018 - checks them
            if phase.entry.until and phase.entry.until.over > phase.most_steps:
                raise DistmazeError("`until` looks over more trials than the phase has; lower `over`, or lengthen it")
            if method:
                method.family._values_of(phase.settings)
            elif agent:
                agent = agent.placed_in(phase.task, phase.settings)
            else:
                setup = Setup.of(phase.task, phase.settings)
                agent = NetworkAgent(setup=setup, weights=setup.initial_weights())


def policy_file(predict: str, base: Path) -> Path:
    path = base / Path(predict).expanduser()
    if path.is_dir() and not (path / POLICY).exists():
        raise DistmazeError(f"{path}: has no {POLICY}; only a memoryless agent writes one, when its run ends")
    return path / POLICY if path.is_dir() else path


def _policy(predict: str, task: Task, base: Path) -> np.ndarray:
    if predict.lower() not in NAMED_POLICIES:
        return read_policy(policy_file(predict, base), task)
    return task.model.uniform_policy() if predict.lower() == "uniform" else task.best_memoryless.policy
