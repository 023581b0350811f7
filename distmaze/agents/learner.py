"""A learning rule at work in a task."""

import math
from collections.abc import Mapping
from copy import copy, deepcopy
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from distmaze.agents.agent import Agent, Table
from distmaze.agents.agent_file import SavedAgent
from distmaze.agents.configuring import derive, parameters_in_task
from distmaze.agents.control import ControlRule
from distmaze.agents.methods import method_named, shipped
from distmaze.agents.parts.world_model import WorldModel
from distmaze.agents.prediction import PredictionRule
from distmaze.agents.rule import Rule
from distmaze.agents.running import lifecycle, loops
from distmaze.agents.running.lifecycle import Streams
from distmaze.agents.running.placement import Known, Placement
from distmaze.agents.running.runner import Runner
from distmaze.agents.running.scheduling import rows_by_trial
from distmaze.agents.task_schedule import UNLIMITED
from distmaze.errors import DistmazeError, whole_number
from distmaze.settings import Settings
from distmaze.world.exact import solver
from distmaze.world.exact.performance import Performance
from distmaze.world.loading import AnyTask, as_task, finite
from distmaze.world.sampling import generator
from distmaze.world.steps import numbered_steps, step_table
from distmaze.world.task import Task

_LOGGED_AT_ONCE = 2**16
_NO_LOG = np.zeros(0, loops.LOG)


class Learner(Agent):
    """An agent that follows a learning rule: `Learner("cued", "sarsa", epsilon=0.1).learn(episodes=500)`.

    Args:
        task: A shipped name, a file, or a loaded task.
        method: A shipped method's name, "FILE.py:CLASS", or a subclass of `Rule`.
        seed: The same seed gives the same steps.
        policy: For prediction: [observations, actions] the policy whose values are wanted. By default, uniform.
        behaviour: For off-policy prediction: the policy that is followed. By default it is `policy`, with a uniform
            action at rate `epsilon`.
        settings: Settings that are filled in already, as a study has them, in place of `parameters`.
        **parameters: Values for the rule's parameters. The others take defaults that suit the task.

    Attributes:
        rule: The rule, with all that it has learned.
        parameters: The value that each of the rule's parameters was last given.
    """

    task: Task

    def __init__(
        self,
        task: str | Path | Task,
        method: str | type[Rule],
        seed: int = 0,
        *,
        policy: np.ndarray | None = None,
        behaviour: np.ndarray | None = None,
        settings: Settings | None = None,
        **parameters: Any,
    ) -> None:
        self.task = finite(as_task(task))
        family = _family_of(method)
        self.name = vars(family).get("name", family.__name__)
        if behaviour is not None and "epsilon" in parameters:
            raise DistmazeError(f"{self.name}: `epsilon` only shapes the default `behaviour`; leave one out")
        if isinstance(parameters.get("params"), Mapping):
            raise DistmazeError("`params` are a task's; give them to load_task, or to simulate")
        if settings is None:
            settings = derive(family, Settings().changed({"tabular": parameters}, self.name), self.task)
        elif parameters:
            raise DistmazeError(f"{self.name}: give either `settings` or parameters, not both")

        self.settings = settings
        self.parameters = parameters_in_task(family, settings.tabular, self.task.actions)
        self.totals = np.zeros((), loops.TOTALS)
        self.placement = Placement(self.task)
        self.streams = Streams.from_seed(whole_number(seed, "seed", 0))
        self.schedule = loops.no_schedule()
        self.switches: dict[str, bool] = {}
        self.rule = self._new_rule(family)
        self._follow(policy, behaviour)
        self._enter_task()

    def __repr__(self) -> str:
        return f"<Learner {self.name} on {self.task.name}: {self.steps:,} steps>"

    def __getstate__(self) -> dict[str, Any]:
        """The runner holds addresses in memory, so a copy makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_runner"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._runner = Runner(self.rule)

    # Starting the rule.

    def _new_rule(self, family: type[Rule]) -> Rule:
        about_task = lifecycle.given_to(self.placement.view) | self.switches
        rule = lifecycle.start_rule(family, about_task, self.parameters, self.streams)
        self._as_started = {name: copy(getattr(rule, name)) for name in family.parameters()}
        return rule

    def _follow(self, policy: np.ndarray | None, behaviour: np.ndarray | None) -> None:
        if policy is None and behaviour is None:
            return
        if not isinstance(self.rule, PredictionRule) or (behaviour is not None and not self.rule.off_policy):
            raise DistmazeError(f"{self.name}: `policy` is for prediction, and `behaviour` for off-policy prediction")
        self.rule.follow(
            None if policy is None else self.task.checked_policy(policy),
            None if behaviour is None else self.task.checked_policy(behaviour),
        )

    def _enter_task(self) -> None:
        lifecycle.enter_task(self.rule, self._parameter_rows())
        self._runner = Runner(self.rule)

    def _parameter_rows(self) -> np.ndarray:
        """The present values of the parameters, and all those that are scheduled."""
        present = np.array(list(self.parameters.values()))
        rows = np.array([present, *self.schedule.rows])
        return np.where(np.isnan(rows), present, rows)

    def _copy(self) -> Self:
        """One that shares this learner's rule, until it is restarted or moved."""
        new = object.__new__(type(self))
        vars(new).update(vars(self))
        vars(new).update(deepcopy({name: vars(self)[name] for name in ("totals", "streams", "schedule")}))
        return new

    def restarted(self, parameters: Mapping[str, float], seed: int) -> Self:
        """A copy that has been through `restart`."""
        new = self._copy()
        new.restart(parameters, seed)
        return new

    def restart(self, parameters: Mapping[str, float], seed: int) -> None:
        """For fitting: drop all experience, and take these values of some parameters, which are not checked."""
        self.parameters = self.parameters | dict(parameters)
        self.totals[()] = 0
        self.streams = Streams.from_seed(seed)
        self.schedule = loops.no_schedule()
        self.switches = lifecycle.FOR_FITTING
        self.rule = self._new_rule(type(self.rule))
        self._enter_task()

    def placed_in(self, task: str | Path | AnyTask, settings: Settings | None = None) -> Self:
        """A copy, with all that it has learned, in a task with the same actions.

        Args:
            task: A shipped name, a file or a loaded task. Observations are matched by name; new ones start untried.
            settings: The copy's settings, if they are to change too. They replace anything given to `vary`.
        """
        new = self._copy()
        new.move_to(task, settings)
        return new

    def move_to(self, task: str | Path | AnyTask, settings: Settings | None = None, *, goes_on: bool = False) -> None:
        """Like `placed_in`, but moves this learner and makes no copy.

        A parameter that the rule has itself changed, as in annealing, starts again, unless the learner `goes_on`
        with what is really the same task.
        """
        if self.rule.predicts:
            raise DistmazeError(f"{self.name} predicts one policy in one task; make a new Learner for another")
        if not isinstance(settings, Settings | None):
            raise DistmazeError("`settings` must be a Settings; to change a parameter, call `vary` on the placed agent")
        reveals_memory = bool(self.task.layout and self.task.layout.reveals_memory)
        task = finite(as_task(task, reveal_memory=reveals_memory))
        placement = Placement(task, self.placement.known)
        earlier = self.rule
        started_again = []
        for name, first_value in self._as_started.items():
            if not goes_on or np.array_equal(getattr(earlier, name), first_value):
                started_again.append(name)
        if settings:
            parameters = parameters_in_task(type(earlier), settings.tabular, placement.view.action_names)
            if isinstance(earlier, ControlRule) and parameters["history"] != earlier.history:
                raise DistmazeError("tabular.history sets the rows of an agent's tables, so it cannot change later")
            self.parameters = parameters
            self.settings = settings
            self.schedule = loops.no_schedule()
        self.task = task
        self.placement = placement
        self.rule = self._new_rule(type(earlier))
        lifecycle.carry_over(earlier, self.rule, left_out=started_again)
        self._enter_task()

    def _visitor_in(self, task: Task) -> Self:
        visitor = self._copy()
        visitor.move_to(task, goes_on=True)
        return visitor

    def _take_over_from(self, visitor: Self) -> None:
        visitor.move_to(self.task, goes_on=True)
        vars(self).update(vars(visitor))

    def vary(self, **values: ArrayLike) -> Self:
        """Change some of the rule's parameters from the next trial on. What it has learned is kept.

        `learner.vary(beta=[5, 5, 0, 5])` makes the third trial's choice a random one. A trial ends where the task
        says so, or with its episode. The call replaces any values from an earlier call that are still to come.

        Args:
            **values: For each parameter, a number, or a list with a value for each trial. The last value stays.

        Returns:
            The learner itself.
        """
        if not values:
            raise DistmazeError("vary: name a parameter, as in learner.vary(step_size=[0.1, 0.5])")
        self.schedule = loops.Schedule(rows_by_trial(self.rule, self.parameters, values), np.zeros(1, int))
        self.rule.expect_parameters(self._parameter_rows())
        self._runner = Runner(self.rule)
        return self

    # Experience.

    def learn(self, steps: int | None = None, *, episodes: int | None = None) -> Self:
        """Act and learn, keeping no table of steps.

        Args:
            steps: Stop after this many more steps, even within an episode.
            episodes: Stop after this many more episodes. Give either limit, or both.

        Returns:
            The learner itself.
        """
        if steps is None and episodes is None:
            raise DistmazeError("say how long to learn: give steps or episodes")
        last_step = UNLIMITED if steps is None else self.steps + whole_number(steps, "steps", 0)
        last_episode = UNLIMITED if episodes is None else self.episodes + whole_number(episodes, "episodes", 0)
        self.learn_until(last_step, last_step, last_episode)
        return self

    def learn_until(self, steps: int, budget: int, episodes: int = UNLIMITED) -> None:
        """Finish the episode that brings the total to `steps`, but never pass `budget` steps or `episodes` in all."""
        while self.steps < steps and self.episodes < episodes:
            self._play(min(steps, self.steps + self.rule.steps_at_once), budget, episodes, _NO_LOG)
        self._check_not_diverged()

    def logged(self, budget: int, episodes: int) -> np.ndarray:
        """Learn until either total is reached, and return the steps as an array of `loops.LOG`."""
        model = self.placement.view.model
        at_once = min(self.rule.steps_at_once, _LOGGED_AT_ONCE)
        parts = [_NO_LOG]
        while self.steps < budget and self.episodes < episodes:
            first = self.steps
            stop = min(budget, first + at_once)
            room = np.empty(stop - first + model.steps, loops.LOG)
            self._play(stop, budget, episodes, room)
            parts.append(room[: self.steps - first].copy())
        self._check_not_diverged()

        log = np.concatenate(parts)
        planned = np.diff(log["updates"], append=self.rule.count_planning_updates())
        log["updates"] = planned + (self.rule.real_updates if self.rule.learns else 0)
        outcome = log["outcome"]
        is_last = np.roll(log["step"], -1) == 0
        log["td_error"] = self._td_errors(
            log, model.reward[outcome], model.ends[outcome], model.ends_trial[outcome], is_last
        )
        return log

    def _play(self, steps: int, budget: int, episodes: int, log: np.ndarray) -> None:
        model = self.placement.view.model
        drift = np.zeros(len(model.drift))
        self._run(
            loops.simulate, model, self.schedule, self.streams.world, self.totals, drift, log, episodes, steps, budget
        )

    def _run(self, loop: Any, *arguments: Any) -> None:
        self._runner.run(loop, *arguments)
        self.rule.after_steps()
        rows_used = self.schedule.rows[: self.schedule.trials[0]]
        if len(rows_used):
            latest = zip(self.parameters, rows_used[-1].tolist(), strict=True)
            self.parameters = self.parameters | {name: value for name, value in latest if not math.isnan(value)}

    def _check_not_diverged(self) -> None:
        if self.rule.has_diverged():
            raise DistmazeError(f"{self.name} diverged within {self.steps:,} steps; lower tabular.step_size")

    def _td_errors(
        self, noted: np.ndarray, reward: np.ndarray, ended: np.ndarray, ends_trial: np.ndarray, is_last: np.ndarray
    ) -> np.ndarray:
        """reward + discount * next value - value, from what the loops `noted` before each step was learned from."""
        future = noted["future"]
        if self.rule.bootstraps_on_next_action:
            future = np.where(is_last, future, np.roll(noted["value"], -1))
        has_no_future = ends_trial if self._goes_by_trial else ended
        return reward + np.where(has_no_future, 0, self._discounts(ends_trial | is_last) * future) - noted["value"]

    def _discounts(self, ends_trial: np.ndarray) -> np.ndarray | float:
        """The discount on each of the steps that have just been taken."""
        discount = getattr(self.rule, "discount", None)
        if not isinstance(discount, Real):  # a user's rule may mean anything by the name
            return np.nan
        if not len(self.schedule.rows) or "discount" not in self.parameters:
            return float(discount)
        trials_ago = ends_trial[::-1].cumsum()[::-1]
        rows = np.minimum(self.schedule.trials[0] - trials_ago, len(self.schedule.rows) - 1)
        scheduled = self.schedule.rows[rows, list(self.parameters).index("discount")]
        return np.where(np.isnan(scheduled), float(discount), scheduled)

    def _simulate(self, steps: int, episodes: int) -> Table:
        log = self.logged(min(self.steps + steps, UNLIMITED), min(self.episodes + episodes, UNLIMITED))
        table = step_table(self.placement.reordered, log["episode"], log["step"], log["state"], log["outcome"])
        return table | {name: log[name] for name in ("chance", "updates", "value", "td_error")}

    def _replay(self, table: Mapping[str, Any]) -> Table:
        seen, action, reward, following, ended, ends_trial, last = numbered_steps(self.task, table)
        if ends_trial is None:
            if self._goes_by_trial or len(self.schedule.rows) or type(self.rule).end_trial is not Rule.end_trial:
                raise DistmazeError(f"in {self.task.name}, these steps do not show where trials end; add `ends_trial`")
            ends_trial = ended
        steps = loops.Steps(
            seen=self.placement.rows[seen].astype(np.uint32),
            action=self.placement.columns[action].astype(np.uint64),
            reward=reward,
            following=self.placement.rows[following].astype(np.uint32),
            ended=ended,
            ends_trial=ends_trial,
            last=last,
            teaches=np.ones(len(seen), bool),
        )
        chances, signals = self.replay_steps(steps)
        return {"chance": chances[np.arange(len(seen)), steps.action]} | signals

    def replay_steps(self, steps: loops.Steps) -> tuple[np.ndarray, Table]:
        """`replay` for steps in the rule's own numbering.

        Returns:
            The probabilities of all actions [steps, actions], and the columns `value` and `td_error`.
        """
        count = len(steps.seen)
        chances = np.zeros((count, self.rule.actions))
        noted = np.zeros(count, loops.SIGNALS)
        episode_ends = np.flatnonzero(steps.last) + 1
        crosses_a_limit = np.diff(episode_ends // self.rule.steps_at_once) > 0
        cuts = [0, *episode_ends[:-1][crosses_a_limit], count]
        for start, stop in pairwise(cuts):
            part = loops.Steps(*(column[start:stop] for column in steps))
            self._run(loops.replay, part, self.schedule, chances[start:stop], noted[start:stop])
        self.totals["steps"] += count
        self.totals["episodes"] += len(episode_ends)
        td_errors = self._td_errors(noted, steps.reward, steps.ended, steps.ends_trial, steps.last)
        return chances, {"value": noted["value"], "td_error": td_errors}

    # Saving.

    def _saved(self) -> SavedAgent:
        family = type(self.rule)
        is_shipped = family in shipped().values()
        details = {
            "method": self.name if is_shipped else None,
            "class": family.__name__,
            "for_fitting": bool(self.switches),
        }
        return SavedAgent("learner", self.task, self.settings, details, self.state())

    @classmethod
    def from_saved(cls, saved: SavedAgent, method: str | type[Rule] | None = None) -> Self:
        """Build the learner that a file holds, for `distmaze.load_agent`. Only `method` can name a user's code."""
        class_name = saved.details["class"]
        if method is not None:
            family = _family_of(method)
        elif saved.details["method"] is not None:
            family = shipped()[saved.details["method"]]
        else:
            raise DistmazeError(
                f"holds an agent with your own rule {class_name}, whose code is not saved; name it, as in "
                f'load_agent(path, method="my_rule.py:{class_name}")'
            )
        if family.__name__ != class_name:
            raise DistmazeError(f"holds an agent with the rule {class_name}, not {family.__name__}; give that rule")

        learner = cls(finite(saved.task), family, settings=saved.settings)
        learner.switches = lifecycle.FOR_FITTING if saved.details["for_fitting"] else {}
        learner.load_state(saved.arrays)
        return learner

    def state(self) -> dict[str, np.ndarray]:
        """Copies of all that its experience has changed, for `load_state`."""
        arrays = lifecycle.state_as_arrays(self.rule, "rule") | self.placement.known.as_arrays()
        return arrays | {
            "rule.offered": np.array(self.rule.offered),  # a user's rule may narrow its own offers
            "totals": self.totals.copy(),
            "streams": np.array(self.streams),
            "parameters": np.array(list(self.parameters.values())),
            "schedule.rows": self.schedule.rows.copy(),
            "schedule.trials": self.schedule.trials.copy(),
        }

    def load_state(self, arrays: dict[str, np.ndarray]) -> None:
        """Go on from the `state` of a learner with the same task, method and settings."""
        self.placement = Placement(self.task, Known.from_arrays(arrays), is_new=False)
        names = type(self.rule).parameters_in(self.placement.view.action_names)
        self.parameters = dict(zip(names, arrays["parameters"].tolist(), strict=True))
        self.totals[()] = arrays["totals"]
        self.streams = Streams(*arrays["streams"].astype(np.uint64).reshape(3, 1))
        rows = arrays["schedule.rows"].astype(float)
        if len(rows) and rows.shape[1:] != (len(names),):
            raise ValueError("the schedule does not fit the rule")
        self.schedule = loops.Schedule(rows, arrays["schedule.trials"].astype(int).reshape(1))
        self.rule = self._new_rule(type(self.rule))
        lifecycle.load_arrays(self.rule, "rule", arrays)
        self._runner = Runner(self.rule)

    # What it has done and learned.

    @property
    def steps(self) -> int:
        """How many steps it has taken or replayed."""
        return int(self.totals["steps"])

    @property
    def episodes(self) -> int:
        """How many episodes it has played or replayed."""
        return int(self.totals["episodes"])

    @property
    def total_reward(self) -> float:
        """The reward summed over the whole episodes that it has played."""
        return float(self.totals["reward"])

    @property
    def is_compiled(self) -> bool:
        """Whether its rule runs as machine code."""
        return self._runner.is_compiled

    @property
    def why_slow(self) -> str:
        """Why its rule has to run as plain Python; empty if it does not."""
        return self._runner.why_slow

    @property
    def is_exact(self) -> bool:
        """Whether its frozen policy is a table that the solver can score."""
        return self.task.is_exact and not self._has_history

    @property
    def _has_history(self) -> bool:
        """Whether its states are its last choices, and not observations."""
        return isinstance(self.rule, ControlRule) and self.rule.history >= 0

    @property
    def _goes_by_trial(self) -> bool:
        """Whether no value passes from one trial to the next."""
        return isinstance(self.rule, ControlRule) and self.rule.by_trial > 0

    def _in_task_order(self, table: np.ndarray) -> np.ndarray:
        if self._has_history:
            raise DistmazeError(f"{self.name}'s tables are by its last choices, not by observation; see learner.rule")
        return self.placement.in_task_order(table)

    @property
    def values(self) -> np.ndarray:
        """[observations] for prediction; [observations, actions] for control, with -inf where there is no action."""
        estimates = self.rule.table_of_estimates()
        if estimates is None:
            raise DistmazeError(f"{self.name} has no table of values; what it keeps is in learner.rule")
        return self._in_task_order(estimates)

    def greedy_policy(self) -> np.ndarray:
        """[observations, actions] equal probabilities for the best actions, or with no values the most probable."""
        if self.rule.predicts:
            raise DistmazeError(f"{self.name} is a prediction method, so it has no greedy policy")
        estimates = self.rule.table_of_estimates()
        merit = np.asarray(self.behaviour_policy()) if estimates is None else self._in_task_order(estimates)
        return self.task.labelled(solver.greedy(merit))

    def behaviour_policy(self) -> np.ndarray:
        """[observations, actions] the probabilities that it would act on now."""
        chances = np.zeros(self.placement.view.offered.shape)
        if not self._has_history:
            self._runner.run(loops.tabulate, 0, chances)
        return self.task.labelled(self._in_task_order(chances))

    def chances_at(self, seen: int) -> np.ndarray:
        """The probabilities that it would act on now, at the observation that has this number in its rule."""
        chances = np.zeros((1, self.rule.actions))
        self._runner.run(loops.tabulate, seen, chances)
        return chances[0]

    def maps(self) -> dict[str, np.ndarray]:
        """[maps, observations] by title: successor fields, their eigenvectors, and the share of replays."""
        if self._has_history:
            return {}
        maps = self.rule.learned_maps()
        if model := self._world_model:
            maps |= model.planning_maps()
        return {title: one[:, self.placement.rows] for title, one in maps.items()}

    @property
    def _world_model(self) -> WorldModel | None:
        models = [part for part in vars(self.rule).values() if isinstance(part, WorldModel)]
        return models[0] if models else None

    def replays(self) -> Table:
        """Its latest 65,536 planning updates, in order: the real `step` that each followed, and what it updated."""
        model = self._world_model
        if model is None or self._has_history:
            raise DistmazeError(f"{self.name} has no model over observations, so it replays none")
        step, row, action = model.latest_planning().T
        known = self.placement.known
        labels = np.array(known.observations, object)[row]
        table = {"step": step.astype(int)}
        table |= dict(zip(self.task.observation_labels(), labels.T, strict=False))
        table["action"] = np.array(known.actions, object)[action]
        return table

    def evaluate(self, task: str | Path | AnyTask | int | None = None, episodes: int | None = None) -> Performance:
        """The reward per episode of its greedy policy. It is exact, unless the task drifts or the rule has a history.

        Args:
            task: Another task to try it in; by default its own. A number here is taken as `episodes`.
            episodes: How many episodes to sample where the result cannot be exact; by default `run.episodes`.
        """
        if isinstance(task, int | np.integer):
            return self.evaluate(episodes=int(task))
        learner = self if task is None else self.placed_in(task)
        episodes = self.settings.run.episodes if episodes is None else whole_number(episodes, "episodes", 2)
        if learner.is_exact:
            return Performance.of_policy(learner.task.model, learner.greedy_policy())
        steps = learner.roll_out(episodes)
        rewards = np.bincount(steps["episode"], steps["reward"])
        return Performance.of_episodes(rewards, np.bincount(steps["episode"]))

    def roll_out(self, episodes: int = 10, seed: int = 0) -> Table:
        """The table of steps of its greedy policy, with nothing learned. With a history, it chooses as it does now."""
        if not self._has_history:
            return Learner(self.task, "td0", seed, policy=self.greedy_policy()).simulate(episodes=episodes)
        frozen = deepcopy(self)
        frozen.rule.learns = False
        frozen.totals[()] = 0
        frozen.schedule = loops.no_schedule()
        world, acting = generator(seed, "evaluation").integers(2**63, size=2)
        frozen.streams.world[:] = world
        frozen.streams.acting[:] = acting
        return frozen.simulate(episodes=episodes)


def _family_of(method: str | type[Rule]) -> type[Rule]:
    if isinstance(method, type) and issubclass(method, Rule):
        return method
    return method_named(method).family
