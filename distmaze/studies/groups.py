"""From the groups that a study asks for to what their members need, with every fault found before Ray starts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from distmaze.agents.methods import Method
from distmaze.agents.prediction import exact_values
from distmaze.errors import DistmazeError, at
from distmaze.runs.policy_file import POLICY, read_policy
from distmaze.settings import Settings, flatten
from distmaze.storage import upgrade
from distmaze.storage.journal import job_key
from distmaze.studies.design import Design, GroupEntry
from distmaze.studies.keys import key_of, key_of_phases
from distmaze.studies.kinds.base import AgentKind, Prediction
from distmaze.studies.phases import Phase, PhaseEntry, PhasePlan, changes_by_phase
from distmaze.studies.study_file import TaskEntry
from distmaze.world.gym.tasks import GymTask
from distmaze.world.loading import AnyTask, check_worth_learning, finite, task_for
from distmaze.world.task import Task
from distmaze.world.trials import TrialReader

MAX_ANIMAL_STEPS = 10**8
NAMED_POLICIES = ("uniform", "optimal")
_SECONDS_TO_START = 0.005  # of a member, roughly


@dataclass(frozen=True)
class Group:
    """All that members share when they differ only in their seed."""

    key: str
    kind: AgentKind
    task: AnyTask
    settings: Settings
    prediction: Prediction | None = None
    phases: tuple[Phase, ...] = ()  # those that its animals go through
    all_phases: tuple[Phase, ...] = ()  # with those that they skip
    former_key: str | None = None  # under which a folder of an earlier release would hold its members
    refusal: str | None = None  # why no member may be run, if this version cannot do what its stored members did

    @property
    def method(self) -> Method | None:
        """Its learning rule, for the study's records; None for a network."""
        return self.kind.method

    @property
    def budget(self) -> int:
        """The most steps that one member can take, over all its copies of the task."""
        if self.phases:
            return self.kind.copies(self.settings) * sum(phase.most_steps for phase in self.phases)
        return self.kind.budget(self.settings)

    def rough_seconds(self) -> float:
        """About how long one member takes. It is used only to cut the work into batches."""
        return _SECONDS_TO_START + self.budget * self.kind.seconds_per_step(self.settings, is_animal=bool(self.phases))


def make_groups(design: Design, say: Callable[[str], None]) -> list[Group]:
    """Load the tasks and derive the settings of each group of a design. Remarks for the user go to `say`."""
    tasks = _Tasks(design.base)
    groups = []
    kinds_met = set()
    for entry in design.groups:
        tasks.load(entry.task, entry.settings)  # a fault in the task is not the agent's
        with at(f"{design.source}: agent {entry.agent.entry.label}"):
            group = _make_group(entry, design, tasks)
            if group.kind not in kinds_met and (warning := _warning_about_kind(group)):
                say(warning)
        kinds_met.add(group.kind)
        groups.append(group)
    _check_one_stopping_rule(design, groups)

    for remarks in (_remarks_on_seeds(groups), _remarks_on_only(design), _remarks_on_search(design, groups)):
        for remark in remarks:
            say(remark)
    return groups


def policy_file(predict: str, base: Path) -> Path:
    """The file that an agent's `predict` names, either itself or by its run's folder."""
    path = base / Path(predict).expanduser()
    if not path.is_dir():
        return path
    if not (path / POLICY).exists():
        raise DistmazeError(f"{path}: has no {POLICY}; only a memoryless agent writes one, when its run ends")
    return path / POLICY


class _Tasks:
    """Loads each variant of a task once."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._loaded: dict[str, AnyTask] = {}

    def load(self, entry: TaskEntry, settings: Settings) -> AnyTask:
        settings = settings.changed({"task.source": entry.source, "task.name": entry.label})
        variant = repr((settings.task, settings.legacy))
        if variant not in self._loaded:
            self._loaded[variant] = task_for(settings, base=self._base, text=entry.text)
        return self._loaded[variant]


_TaskLoader = Callable[[str | None, Settings], AnyTask]  # a phase's own task, or for None the group's


def _make_group(entry: GroupEntry, design: Design, tasks: _Tasks) -> Group:
    """Make one group. One that was asked for in an earlier format is upgraded first."""

    def load_task(source: str | None, settings: Settings) -> AnyTask:
        return tasks.load(TaskEntry(source=source) if source else entry.task, settings)

    phases = design.file.phase
    upgraded = upgrade.study_group(
        entry.settings, _as_old_agent(entry), [phase.model_dump() for phase in phases], load_task
    )
    if upgraded:
        entry = entry._replace(agent=entry.agent._replace(settings=upgraded.settings), settings=upgraded.settings)
        phases = [PhaseEntry.model_validate(phase) for phase in upgraded.phases]

    if phases:
        group = _group_of_animals(entry, phases, load_task)
    else:
        group = _group_on_one_task(entry, load_task(None, entry.settings), design.base)
    if not upgraded:
        return group

    policy = group.prediction.policy if group.prediction else None
    group = replace(group, former_key=upgraded.former_key(policy))
    if not upgraded.lost_behaviour:
        return group
    refusal = (
        f"{design.source}: agent {entry.agent.entry.label}: in format 2, {upgraded.lost_behaviour[0]}, which this "
        "version cannot reproduce. Stored results still open. To use the present rule, run a study file that sets no "
        "format into a new --out"
    )
    # Its members must never pass for those of the present rule with the same settings.
    return replace(group, key=job_key(group.key, upgraded.lost_behaviour), refusal=refusal)


def _as_old_agent(entry: GroupEntry) -> upgrade.OldAgent:
    agent = entry.agent
    if agent.method is None:
        return upgrade.OldAgent(agent.entry.label, None, "", agent.takes)
    chosen = agent.settings.given | flatten(entry.point)
    return upgrade.OldAgent(agent.entry.label, agent.method.without_file, agent.method.source, agent.takes, chosen)


def _group_on_one_task(entry: GroupEntry, task: AnyTask, base: Path) -> Group:
    kind = entry.agent.kind
    predict = entry.agent.entry.predict
    if not (predict or entry.settings.legacy.unchecked_task):
        check_worth_learning([task])
    settings = kind.derive(entry.settings, task)
    if not predict:
        return Group(key_of(task.text, settings, kind.method), kind, task, settings)

    policy = np.asarray(_policy(predict, finite(task), base))
    prediction = Prediction(policy, exact_values(finite(task), policy, float(settings.tabular["discount"])))
    return Group(key_of(task.text, settings, kind.method, policy), kind, task, settings, prediction)


def _policy(predict: str, task: Task, base: Path) -> np.ndarray:
    if predict.lower() == "uniform":
        return task.model.uniform_policy()
    if predict.lower() == "optimal":
        return task.best_memoryless.policy
    return read_policy(policy_file(predict, base), task)


def _group_of_animals(entry: GroupEntry, entries: Sequence[PhaseEntry], load_task: _TaskLoader) -> Group:
    """Most settings are derived once, from the first phase that can pay. A phase changes them for its own length."""
    kind = entry.agent.kind
    taken = [phase.name for phase in entries if phase.is_taken_by(entry.agent.entry.label, entry.settings)]
    plans = _plan_phases(entry, entries, taken[0], load_task)
    check_worth_learning([plan.task for plan in plans.values()])

    # That phase serves even if this group skips it: groups that differ in training must not differ in settings too.
    paying = [plan for plan in plans.values() if plan.entry.learn and plan.task.model.reward.any()]
    first_paying = paying[0] if paying else plans[entries[0].name]
    settings = kind.derive_for_animal(entry.settings, first_paying.task)

    given = entry.agent.settings.changed(entry.point)  # without what a stored study had derived
    derived = kind.derive_for_phases(settings, given, [plans[name] for name in taken])
    settings_in = dict.fromkeys(plans, settings) | dict(zip(taken, derived, strict=True))
    all_phases = tuple(
        Phase(plan.entry, plan.task, settings_in[name].changed(plan.changes)) for name, plan in plans.items()
    )
    phases = tuple(phase for phase in all_phases if phase.entry.name in taken)
    _check_phases(phases)
    kind.check_phases(phases)

    keys = [key_of(phase.task.text, phase.settings, kind.method) for phase in phases]
    key = key_of_phases(keys, [phase.entry for phase in phases])
    return Group(key, kind, load_task(None, entry.settings), settings, phases=phases, all_phases=all_phases)


def _plan_phases(
    entry: GroupEntry, entries: Sequence[PhaseEntry], first_taken: str, load_task: _TaskLoader
) -> dict[str, PhasePlan]:
    """Each phase's task and changes, by its name. All the tasks number their actions as `first_taken` does."""
    all_changes = changes_by_phase(entries, entry.agent.entry.label, entry.settings, entry.agent.takes)
    plans = {}
    for phase, changes in zip(entries, all_changes, strict=True):
        with at(f"phase {phase.name}"):
            task = finite(load_task(phase.task, entry.settings.changed(changes)))
        plans[phase.name] = PhasePlan(phase, task, changes)

    actions = plans[first_taken].task.actions
    for name, plan in plans.items():
        with at(f"phase {name}"):
            plans[name] = plan._replace(task=plan.task.with_actions(actions))
    return plans


def _check_phases(phases: Sequence[Phase]) -> None:
    if sum(phase.most_steps for phase in phases) > MAX_ANIMAL_STEPS:
        raise DistmazeError(
            f"an animal could take over {MAX_ANIMAL_STEPS:,} steps, which is the limit; shorten a phase"
        )
    for phase in phases:
        with at(f"phase {phase.entry.name}"):
            _ = TrialReader(phase.task).notes  # refuses a note that cannot be a column
            if phase.entry.until and phase.entry.until.over > phase.most_steps:
                raise DistmazeError("`until` looks over more trials than the phase has; lower `over`, or lengthen it")


def _warning_about_kind(group: Group) -> str | None:
    if group.phases:
        first = group.phases[0]
        return group.kind.warning(first.task, first.settings, None)
    return group.kind.warning(group.task, group.settings, group.prediction)


def _check_one_stopping_rule(design: Design, groups: Sequence[Group]) -> None:
    """Groups whose phases end by different rules cannot be compared."""
    rules = {group.settings.legacy.until_as_noted for group in groups}
    if len(rules) > 1 and any(phase.until for phase in design.file.phase):
        raise DistmazeError(
            f"{design.source}: `until` would end some agents' phases by the rule of an earlier release, and others' "
            "by the present rule; set legacy.until_as_noted to the same value for every agent"
        )


def _remarks_on_seeds(groups: Sequence[Group]) -> Iterator[str]:
    unrepeatable = [group.task.name for group in groups if isinstance(group.task, GymTask) and not group.task.repeats]
    for name in dict.fromkeys(unrepeatable):
        yield f"{name} ignores its seed, so these results will not repeat; draw from its self.np_random."


def _remarks_on_only(design: Design) -> Iterator[str]:
    for phase in design.file.phase:
        left_out = {agent.entry.label: agent for agent in design.agents if phase.leaves_out(agent.entry.label)}
        for label, agent in left_out.items():
            if phase.is_taken_by(label, agent.settings):
                yield f"{label} goes through phase {phase.name} in spite of `only`, because of legacy.take_every_phase."
            else:
                yield f"{label} skips phase {phase.name}."


def _remarks_on_search(design: Design, groups: Sequence[Group]) -> Iterator[str]:
    """Say so if an agent's searches on one task differ in length without the user having asked for that."""
    derived_tries: dict[tuple[str, str], set[int]] = {}
    for entry, group in zip(design.groups, groups, strict=True):
        exploration = group.settings.exploration
        is_given = "exploration.tries" in entry.agent.settings.given | flatten(entry.point)
        if exploration.alters_learning and not is_given:
            derived_tries.setdefault((entry.task.label, entry.agent.entry.label), set()).add(exploration.tries)
    if any(len(tries) > 1 for tries in derived_tries.values()):
        yield (
            "The grid changes the derived exploration.tries, and so how long A3C searches before it settles. "
            "To compare learning alone, set exploration.tries, or turn the search off with exploration.steps=0."
        )
