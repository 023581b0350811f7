"""One learning rule in one task."""

from collections.abc import Mapping
from copy import copy, deepcopy
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from distmaze.agents import loops
from distmaze.agents.agent import Agent
from distmaze.agents.compiling import is_own
from distmaze.agents.control import ActionValues
from distmaze.agents.methods import blaming, method_named
from distmaze.agents.options import with_options
from distmaze.agents.prediction import StateValues
from distmaze.agents.rule import Rule, check_names, checked_parameters, suits_setting
from distmaze.agents.running import Runner, file_of
from distmaze.agents.table import ValueTable, Waiting
from distmaze.agents.world_model import Modelling
from distmaze.documents import validate
from distmaze.errors import DistmazeError, suggest, whole_number
from distmaze.settings import Settings, TabularSettings, flatten
from distmaze.world.exact import solver
from distmaze.world.exact.performance import Performance
from distmaze.world.loading import as_task, finite
from distmaze.world.sampling import generator, new_stream
from distmaze.world.steps import numbered_steps, step_table
from distmaze.world.task import Names, Task, action_order, matching

Table = dict[str, np.ndarray]
UNLIMITED = 2**62
_DIVERGED = 1e30
_LOGGED_AT_ONCE = 2**16
_NO_LOG = np.zeros(0, loops.LOG)


def derive(family: type[Rule], settings: Settings, task: Task) -> Settings:
    """Fill in what was not given, and check it."""
    for name in settings.tabular.model_dump(exclude_unset=True, exclude_none=True):
        if not family._takes(name):
            raise DistmazeError(f"tabular: unknown key '{name[:60]}'; {suggest(name, family.parameters())}")
    settings = settings.filled(family._defaults(settings, task))
    family._values_of(settings)
    return settings


def streams_of(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A learner's three random streams: the task's, that of its actions, and that of its learning."""
    random = generator(seed, "tabular")
    return new_stream(random), new_stream(random), new_stream(random)


class Learner(Agent):
    """`Learner(task, "sarsa", epsilon=0.1).learn(episodes=500)`; keywords are the `tabular` settings.

    A prediction method estimates the values of `policy` (default: uniform). The off-policy ones
    follow `behaviour` (default: `policy`, with a uniform action at rate epsilon).
    """

    def __init__(
        self,
        task: str | Path | Task,
        method: str | type[Rule],
        seed: int = 0,
        *,
        policy: np.ndarray | None = None,
        behaviour: np.ndarray | None = None,
        settings: Settings | None = None,
        **changes: Any,
    ) -> None:
        task = finite(as_task(task))
        family = method if isinstance(method, type) and issubclass(method, Rule) else method_named(method).family
        self.name = vars(family).get("name", family.__name__)
        if behaviour is not None and "epsilon" in changes:
            raise DistmazeError(f"{self.name}: `epsilon` only shapes the default `behaviour`; leave one out")
        changes, own = flatten(changes), {}
        if not issubclass(family, ValueTable):
            own = {key: changes.pop(key) for key in list(changes) if not suits_setting(key, changes[key])}
            own = checked_parameters(family, own, self.name)
        if settings is None:
            settings = derive(family, Settings(tabular=validate(TabularSettings, changes, self.name)), task)
        self._world, acting, learning = streams_of(whole_number(seed, "seed", 0))
        self._family = family
        self._given = family._values_of(settings) | own | {"_acting": acting, "_learning": learning}
        self.settings, self.totals = settings, np.zeros((), loops.TOTALS)
        self._actions, self._names, self._links = task.actions, Names(), 0
        self._offered = np.ones((0, len(task.actions)), bool)
        rule = self._new_rule(task, np.arange(task.observations))
        if isinstance(rule, StateValues) and (behaviour is None or rule.off_policy):
            rule.follow(*(None if one is None else task.checked_policy(one) for one in (policy, behaviour)))
        elif policy is not None or behaviour is not None:
            raise DistmazeError(f"{self.name}: `policy` is for prediction, and `behaviour` for off-policy prediction")
        self.adopt(rule)

    def __repr__(self) -> str:
        return f"<Learner {self.name} on {self.task.name}: {self.steps:,} steps>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, ({key: value for key, value in vars(self).items() if key != "_run"},)

    def _new_rule(self, task: Task, rows: np.ndarray) -> Rule:
        """The agent numbers observations and actions as it first met them; `rows` has its number for each."""
        self.task, self._rows, self._columns = task, rows, action_order(task, self._actions)
        self._world_task = task.with_actions(self._actions)
        model = self._world_task.model
        self._model = model._replace(observation=rows[model.observation].astype(np.uint32))
        offered = np.ones((max(len(self._names), task.observations), model.actions), bool)
        offered[: len(self._offered)], offered[rows] = self._offered, model.offered
        self._offered = offered
        self._links += len(model.state)
        facts: dict[str, Any] = {
            "observations": len(offered),
            "actions": model.actions,
            "time_limit": model.steps,
            "offered": offered,
        }
        facts |= {
            "_options": np.argsort(~offered, axis=1, kind="stable").astype(np.uint32),
            "_row": np.zeros(model.actions),
        }
        facts |= {
            "_choices": offered.sum(axis=1, dtype=np.uint32),
            "_model": self._model,
            "action_names": self._actions,
        }
        facts |= {f"_{name.strip('_')}_at": facts[name] for name in ("offered", "_options", "_choices")}
        self._facts = facts | {"_most_links": self._links + offered.size} | self._given
        return self._started(self._facts)

    def _started(self, facts: dict[str, Any]) -> Rule:
        rule = object.__new__(with_options(self._family, self._given))
        with blaming(file_of(rule)):
            vars(rule).update(facts)
            rule.start()
            if is_own(self._family):
                check_names(rule, facts)
        return rule

    def restarted(self, parameters: Mapping[str, float], seed: int) -> Learner:
        """A copy with no experience, and these values of some parameters; for fitting.

        It draws no action at a time limit, as no log could hold that draw, and it keeps no list of replays.
        """
        new = copy(self)
        new._world, acting, learning = streams_of(seed)
        changes = {**parameters, "_acting": acting, "_learning": learning, "draws_at_limit": False, "_replays_kept": 1}
        new._given = self._given | changes
        new._facts = self._facts | changes
        new.totals = np.zeros((), loops.TOTALS)
        new.adopt(new._started(new._facts))
        return new

    @property
    def is_compiled(self) -> bool:
        return self._run.packed is not None

    def adopt(self, rule: Rule) -> None:
        with blaming(file_of(rule)):
            rule._placed()
        self.rule, self._run = rule, Runner(rule, self._model)

    @property
    def why_slow(self) -> str:
        """Empty, unless the rule has to run as plain Python."""
        return self._run.why_slow

    def placed_in(self, task: str | Path | Task, settings: Settings | None = None) -> Learner:
        """A copy, with what it has learned, in a task with the same actions. Places are matched by name."""
        if self.rule.predicts:
            raise DistmazeError(f"{self.name} predicts one policy in one task; make a new Learner for another")
        task = finite(as_task(task, reveal_memory=bool(self.task.layout and self.task.layout.reveals_memory)))
        new = copy(self)
        new._names = tuple(dict.fromkeys((*self.observation_names, *task.observation_names)))
        new._world, new.totals, new._given = deepcopy((self._world, self.totals, self._given))
        if settings:
            new.settings, new._given = (
                settings,
                self._family._values_of(settings) | {key: new._given[key] for key in ("_acting", "_learning")},
            )
        rule = new._new_rule(task, matching(task.observation_names, new._names))
        for name, learned in deepcopy(vars(self.rule)).items():
            fresh = getattr(rule, name, None)
            if name in new._facts or name in self._facts:
                continue
            if isinstance(learned, np.ndarray) and isinstance(fresh, np.ndarray) and fresh.ndim == learned.ndim:
                shared = tuple(map(slice, np.minimum(fresh.shape, learned.shape)))
                setattr(rule, name, fresh := fresh.astype(learned.dtype, copy=False))
                fresh[shared] = learned[shared]
            else:
                setattr(rule, name, learned)
        new.adopt(rule)
        return new

    def learn(self, steps: int | None = None, *, episodes: int | None = None) -> Learner:
        """Go on for this many more steps or episodes, whichever comes first."""
        self.learn_until(*self._limits(steps, episodes))
        return self

    def _limits(self, steps: int | None, episodes: int | None) -> tuple[int, int, int]:
        if steps is None and episodes is None:
            raise DistmazeError("say how long to learn: give steps or episodes")
        budget = UNLIMITED if steps is None else self.steps + whole_number(steps, "steps", 0)
        return budget, budget, UNLIMITED if episodes is None else self.episodes + whole_number(episodes, "episodes", 0)

    def learn_until(
        self, steps: int, budget: int, episodes: int = UNLIMITED, logs: list[np.ndarray] | None = None
    ) -> None:
        """Finish the episode that reaches `steps` in all, but never pass `budget`."""
        levels = np.zeros(len(self._model.drift))
        while (before := self.steps) < steps and self.episodes < episodes:
            stop = min(steps, before + min(self.rule._chunk, UNLIMITED if logs is None else _LOGGED_AT_ONCE))
            log = _NO_LOG if logs is None else np.empty(stop - before + self._model.steps, loops.LOG)
            self._run(loops.simulate, self._model, self._world, levels, self.totals, log, episodes, stop, budget)
            self.rule._digest()
            if logs is not None:
                logs.append(log[: self.steps - before].copy())
        if isinstance(self.rule, ValueTable) and not np.abs(self.rule.written).max() < _DIVERGED:
            raise DistmazeError(f"{self.name} diverged within {self.steps:,} steps; lower tabular.step_size")

    def logged(self, budget: int, episodes: int) -> np.ndarray:
        """Learn until either total is reached, and give the steps as numbers."""
        logs = [_NO_LOG]
        self.learn_until(budget, budget, episodes, logs)
        log = np.concatenate(logs)
        log["updates"] = np.diff(log["updates"], append=self.rule.replayed) + self.rule.real_updates * self.rule.learns
        return log

    def signals(
        self, noted: np.ndarray, reward: np.ndarray, ended: np.ndarray, ends_trial: np.ndarray, last: np.ndarray
    ) -> Table:
        """Each step's value, and its prediction error: the reward and the discounted next value, less that."""
        value, future, rule = noted["value"], noted["future"], self.rule
        if isinstance(rule, Waiting) and type(rule).future is Waiting.future:  # SARSA's future is its next action
            future = np.where(last, future, np.roll(value, -1))
        stops = ends_trial if isinstance(rule, ActionValues) and rule.by_trial else ended
        discount = getattr(rule, "discount", np.nan)
        discount = float(discount) if isinstance(discount, Real) else np.nan  # a user's rule may mean anything by it
        return {"value": value, "td_error": reward + np.where(stops, 0, discount * future) - value}

    def simulate(self, steps: int | None = None, *, episodes: int | None = None) -> dict[str, np.ndarray]:
        """As `learn`, but gives the table of steps, with the `chance` that each action had."""
        log = self.logged(*self._limits(steps, episodes)[1:])
        table = step_table(self._world_task, log["episode"], log["step"], log["state"], log["outcome"])
        signals = self.signals(log, table["reward"], table["ended"], table["ends_trial"], np.roll(log["step"], -1) == 0)
        return table | {"chance": log["chance"], "updates": log["updates"]} | signals

    def replay(self, table: Mapping[str, Any]) -> np.ndarray:
        """Learn from a table of steps, in place of acting; gives the chance that it had of each row's action."""
        seen, action, reward, following, *marks = numbered_steps(self.task, table)
        seen, following = (self._rows[one].astype(np.uint32) for one in (seen, following))
        steps = loops.Steps(  # type: ignore[call-arg]
            seen, self._columns[action].astype(np.uint64), reward, following, *marks, np.ones(len(seen), bool)
        )
        return self.replay_steps(steps)[0][np.arange(len(seen)), steps.action]

    def replay_steps(self, steps: loops.Steps) -> tuple[np.ndarray, Table]:
        """Gives the chances of all actions, and the signals."""
        seen, ends = steps.seen, np.flatnonzero(steps.last) + 1
        chances, noted = np.zeros((len(seen), self.rule.actions)), np.zeros(len(seen), loops.SIGNALS)
        cuts = [0, *ends[:-1][np.diff(ends // self.rule._chunk) > 0], len(seen)]
        for part in map(slice, cuts[:-1], cuts[1:], strict=True):
            self._run(loops.replay, loops.Steps(*(column[part] for column in steps)), chances[part], noted[part])
            self.rule._digest()
        self.totals["steps"] += len(seen)
        self.totals["episodes"] += len(ends)
        return chances, self.signals(noted, steps.reward, *steps[4:7])

    @property
    def steps(self) -> int:
        return int(self.totals["steps"])

    @property
    def episodes(self) -> int:
        return int(self.totals["episodes"])

    @property
    def total_reward(self) -> float:
        """Summed over the whole episodes played so far."""
        return float(self.totals["reward"])

    @property
    def is_exact(self) -> bool:
        """Whether its frozen policy is a table that the solver can score."""
        return self.task.is_exact and not self._goes_by_history

    @property
    def _goes_by_history(self) -> bool:
        """Whether its tables are by its last choices, in place of observations."""
        return isinstance(self.rule, ActionValues) and self.rule.history >= 0

    @property
    def observation_names(self) -> Names:
        """All the observations that it knows, in the order in which its rule numbers them."""
        return self._names or self.task.observation_names

    def _as_the_task_numbers(self, table: np.ndarray) -> np.ndarray:
        if self._goes_by_history:
            raise DistmazeError(f"{self.name}'s tables are by its last choices, not by observation; see learner.rule")
        return table[np.ix_(self._rows, self._columns)] if self._names else table

    @property
    def values(self) -> np.ndarray:
        """[observations] for prediction; [observations, actions] for control, -inf where there is no action."""
        if (estimates := self.rule._estimates()) is None:
            raise DistmazeError(f"{self.name} has no table of values; what it keeps is in learner.rule")
        return self._as_the_task_numbers(estimates)

    def greedy_policy(self) -> np.ndarray:
        """Tied actions share the chance. A rule with no values takes its likeliest actions."""
        if self.rule.predicts:
            raise DistmazeError(f"{self.name} is a prediction method, so it has no greedy policy")
        estimates = self.rule._estimates()
        ranked = np.asarray(self.behaviour_policy()) if estimates is None else self._as_the_task_numbers(estimates)
        return self.task.labelled(solver.greedy(ranked))

    def behaviour_policy(self) -> np.ndarray:
        """The chances that it would act on now."""
        chances = np.zeros(self._offered.shape)
        self._run(loops.tabulate, chances)
        return self.task.labelled(self._as_the_task_numbers(chances))

    def chances_at(self, seen: int) -> np.ndarray:
        """The probabilities that it would act on now, at the observation that has this number in its rule."""
        chances = np.zeros(self._offered.shape)
        self._run(loops.tabulate, chances)
        return chances[seen]

    def maps(self) -> dict[str, np.ndarray]:
        """[maps, observations] by title: successor fields, their eigenvectors, and the share of replays."""
        if self._goes_by_history:
            return {}
        return {title: one[:, self._rows] for title, one in self.rule._maps().items()}

    def replays(self) -> Table:
        """Its latest planning updates, in order: the real `step` that each followed, and what it was about."""
        if not isinstance(self.rule, Modelling) or self.rule.history >= 0:
            raise DistmazeError(f"{self.name} has no model over observations, so it replays none")
        step, row, action = self.rule._replays().T
        names = np.array(self.observation_names, object)[row]
        labels = dict(zip(self.task.observation_labels(), names.T, strict=False))
        return {"step": step.astype(int)} | labels | {"action": np.array(self._actions, object)[action]}

    def evaluate(self, task: str | Path | Task | None = None) -> Performance:
        """Its greedy policy's reward per episode, here or in `task`: exact, but for drifting chances or a history."""
        learner = self if task is None else self.placed_in(task)
        if not learner.is_exact:
            steps = learner.roll_out(self.settings.run.episodes)
            return Performance.of_episodes(
                np.bincount(steps["episode"], steps["reward"]), np.bincount(steps["episode"])
            )
        return Performance.of_policy(learner.task.model, learner.greedy_policy())

    def roll_out(self, episodes: int = 10, seed: int = 0) -> dict[str, np.ndarray]:
        """The table of steps of its greedy policy, with nothing learned. One with a history chooses as it does now."""
        if self._goes_by_history:
            frozen = deepcopy(self)
            frozen.rule.learns, frozen.totals[()] = False, 0
            frozen._world[:], frozen.rule._acting[:] = generator(seed, "evaluation").integers(2**63, size=2)
            return frozen.simulate(episodes=episodes)
        return Learner(self.task, "td0", seed, policy=self.greedy_policy()).simulate(episodes=episodes)


def _restored(state: dict[str, Any]) -> Learner:
    learner = Learner.__new__(Learner)
    vars(learner).update(state)
    learner.adopt(learner.rule)
    return learner
