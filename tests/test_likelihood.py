"""The likelihood of a log: against the probabilities on which simulated animals acted, and against exact values."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import distmaze
from distmaze import DistmazeError, Learner
from distmaze.fitting.estimation import maximum
from distmaze.fitting.inputs import gather_inputs
from distmaze.fitting.likelihood import Likelihood
from distmaze.fitting.plan import make_plan
from distmaze.fitting.simulated_trials import as_subject
from distmaze.fitting.simulation_jobs import simulated

pytestmark = pytest.mark.slow
SOFT = {"step_size": 0.4, "beta": 2.5, "discount": 0.8}
AGENTS = [
    ("model_free", SOFT | {"trace_decay": 0.6, "perseveration": 0.5}),
    ("model_based", SOFT),
    ("q_learning", SOFT | {"initial_value": 0.5, "forgetting": 0.05}),
    ("q_learning", SOFT | {"history": 1, "initial_value": 0.0}),
    ("model_based", SOFT | {"known_model": 1}),
    ("model_free", SOFT | {"by_trial": 0}),
]
TRACK = """map = "A B C D G"
actions = ["east", "west"]
start = { chamber = "B" }
steps = 4
[[rule]]
when = { into = "G" }
then = { reward = 1, end = true }
"""
COIN = """import numpy as np
from distmaze import Parameter, Rule
class Coin(Rule):
    step_size = Parameter(0, 0, 0.9)
    n = Parameter(2.5, 0.5, 3)
    def start(self):
        self.history, self.written, self.by_trial = np.zeros(3), np.full(1, np.inf), np.ones(2)
    def chances(self, seen):
        left = 0.5 + self.step_size * (self.history[0] - 0.5)
        return np.array([left, 1 - left])
    def learn(self, seen, action, reward, following, ended):
        self.history[0] = self.random() ** self.n
"""


def planned(log, config):
    inputs = gather_inputs([log], config, None, {}, None)
    return make_plan(inputs.log, inputs.tasks, inputs.file, print)


def likelihood_of(log, config, animal=0):
    plan = planned(log, config)
    return Likelihood(plan.models[0].rule, plan.task_list, plan.subjects[animal])


def generated_task(random):
    """A graph of four places, some of which may be left out. Each offers some of three actions."""
    places = ["p", "q", "r", "s"][: random.integers(3, 5)]
    lines = ['start = { chamber = "p" }', f"steps = {random.integers(4, 12)}", 'actions = ["a", "b", "c"]', "[graph]"]
    for number, place in enumerate(places):
        actions = random.permutation(["a", "b", "c"])[: 3 if place == "p" else random.integers(1, 4)]
        targets = [places[(number + 1) % len(places)], *random.choice(places, 2)]
        moves = ", ".join(map('{} = "{}"'.format, actions, targets, strict=False))
        lines.append(f"{place} = {{ {moves} }}")
    ending = random.choice(["end", "end_trial"])
    lines += ["[[rule]]", 'when = { into = "r" }', f'then = {{ reward = "flip(0.7)", {ending} = true }}']
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(12))
def test_what_a_study_simulates_a_fit_replays_to_the_same_probabilities(seed):
    random = np.random.default_rng(seed)
    method, parameters = AGENTS[seed % len(AGENTS)]
    for number in range(3):
        Path(f"task{number}.toml").write_text(generated_task(random))
    phases = [
        {"name": name, "task": f"task{number % 3}.toml", "learn": name != "=probe"}
        | ({"episodes": 8} if random.random() < 0.5 else {"steps": 53})
        for number, name in enumerate(["-light", "b", "=probe", "back"])
    ]
    design = {"tasks": "task0.toml", "agent": {"method": method, "set": {"tabular": parameters}}, "phase": phases}
    study = distmaze.run_study(design, seeds=1, serial=True)

    learner, acted_on = Learner("task0.toml", method, 0, **parameters), []
    for number, phase in enumerate(phases):
        learner = learner.placed_in(phase["task"]) if number else learner
        learner.rule.learns, learner.rule.draws_at_limit = phase["learn"], False
        acted_on.append(learner.simulate(phase.get("steps"), episodes=phase.get("episodes"))["chance"])
    acted_on = np.concatenate(acted_on)

    free = ["step_size", "beta"]
    model = {"method": method, "free": free, "set": {key: one for key, one in parameters.items() if key not in free}}
    likelihood = likelihood_of(study.folder / "trials.csv", {"model": model})
    true, subject = np.array([parameters[name] for name in free]), likelihood.subject
    assert subject.phase_names == ("-light", "b", "=probe", "back")
    np.testing.assert_allclose(np.exp(likelihood(true[None])[0]), acted_on[subject.scored], rtol=1e-9)
    replayed = likelihood.replay(true).chances[np.arange(len(acted_on)), subject.steps.action]
    np.testing.assert_allclose(replayed, acted_on, rtol=1e-9)
    assert (acted_on[~subject.scored] == 1).all()


def test_groups_whose_tasks_differ_are_fitted_each_in_its_own():
    agents = [
        {"name": name, "method": "model_free", "set": {"task.params.good": good}}
        for name, good in zip("ab", (0.8, 0.6), strict=True)
    ]
    design = {"tasks": "block_reversal", "agent": agents, "phase": {"name": "all", "steps": 20}}
    plan = planned(distmaze.run_study(design, seeds=1, serial=True).folder / "trials.csv", {"model": "bias"})
    assert [plan.task_list[subject.task[0]].params["good"] for subject in plan.subjects] == [0.8, 0.6]


def test_recovery_fits_the_steps_that_its_agent_learned_from():
    log = {"animal": [1] * 30, "session": np.arange(30) // 3, "choice": ["left"] * 30, "reward": [1] * 30}
    model = {"method": "q_learning", "free": ["step_size", "beta"], "set": {"discount": 0.8, "forgetting": 0.05}}
    plan, true = planned(log, {"task": "block_reversal", "model": model}), np.array([0.4, 2.5])
    model = plan.models[0].new(0).restore(None, {"values": true})
    subject = as_subject(simulated(model, plan.animals[0], plan.task_list, 5), plan.task_list)
    task = distmaze.load_task("block_reversal", steps=3)
    acted_on = Learner(task, "q_learning", 5, **SOFT, forgetting=0.05, initial_value=0).simulate(30)["chance"]
    found = Likelihood(plan.models[0].rule, plan.task_list, subject)(true[None])[0]
    np.testing.assert_allclose(np.exp(found), acted_on)


def track_steps(paths, task=TRACK, **columns):
    Path("track.toml").write_text(task)
    log = {"animal": "R1", "session": 1, "choice": None, "reward": 0, "path": paths} | columns
    return planned(pl.DataFrame(log), {"task": "track.toml", "model": "bias"}).subjects[0].steps


@pytest.mark.parametrize("timed_out", ["B:east C:east D:west C:east", "B:west A:east B:west A:east"])
def test_a_trial_that_times_out_does_not_lead_to_the_next(timed_out):
    paths, rewards = [timed_out, "B:east C:east D:east"], [0, 1]
    in_one_session, apart = track_steps(paths, reward=rewards), track_steps(paths, reward=rewards, session=[1, 2])
    assert in_one_session.ended.tolist() == [False, False, False, True, False, False, True]
    np.testing.assert_array_equal(in_one_session, apart)


def test_a_step_that_might_have_found_a_hidden_goal_does_not_lead_to_the_next_start():
    task = TRACK.replace('"B" }', '"B", open = [0, 1] }').replace("[[rule]]", "[variables]\nopen = [0, 1]\n[[rule]]")
    steps = track_steps(["B:east C:east D:east"] * 2, task.replace('into = "G"', 'into = "G", open = 1'))
    assert steps.ended.tolist() == [False, False, True] * 2


def test_a_study_s_table_of_format_2_has_its_stops_inferred():
    Path("track.toml").write_text(TRACK)
    design = {"tasks": "track.toml", "agent": {"method": "model_free"}, "phase": {"name": "all", "episodes": 20}}
    table = distmaze.run_study(design, seeds=1, serial=True).folder / "trials.csv"
    marked = planned(table, {"model": "bias"}).subjects[0].steps
    pl.read_csv(table).drop("stopped_at").write_csv(table)
    np.testing.assert_array_equal(planned(table, {"model": "bias"}).subjects[0].steps, marked)
    assert (marked.last & ~marked.ended).any() and marked.ended.any()


def test_a_path_takes_the_row_s_reward_and_its_stopping_place():
    steps = track_steps(["b:EAST c:east d:east", "B:east C:east"], reward=[2, 0], stopped_at=[None, "D"])
    assert steps.reward.tolist() == [0, 0, 2, 0, 0]
    assert (steps.last[-1], steps.ended[-1], steps.following[-1]) == (True, False, steps.seen[2])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"paths": ["B:west D:east"]}, "jumps to D after 'B:west'"),
        ({"paths": ["B:east C:east D:east:1"], "reward": [20]}, "reward is 20, but its path pays 1"),
        ({"paths": ["B:east C:east D:east"], "choice": ["G"], "stopped_at": ["A"]}, "cannot lead to stopped_at 'A'"),
        ({"paths": ["B:east C:east D:east"], "choice": ["A"]}, "choice is A, but its path chooses G"),
    ],
)
def test_a_path_that_disagrees_with_the_task_or_its_row_is_refused(columns, message):
    with pytest.raises(DistmazeError, match=message):
        track_steps(**columns)


def test_a_rule_that_draws_is_averaged_and_may_use_any_names():
    """The mean of u**n is 1 / (n + 1), so every chance after the first is known exactly."""
    Path("coin.py").write_text(COIN)
    is_left = np.random.default_rng(0).random(200) < 0.3
    log = {"animal": [1] * 200, "session": [1] * 200, "choice": np.where(is_left, "left", "right"), "reward": [0] * 200}
    left = 0.5 + 0.8 * (np.append(0, np.full(199, 1 / 3.5)) - 0.5)
    exact = np.log(np.where(is_left, left, 1 - left)).sum()
    found = []
    for seed in range(12):
        likelihood = likelihood_of(
            log, {"task": "foraging", "model": {"method": "coin.py", "free": "step_size"}, "seed": seed}
        )
        log_chances, error = likelihood.reported(np.array([0.8]))
        found.append((log_chances.sum(), error))
    totals, errors = np.array(found).T
    assert abs(totals.mean() - exact) < 3 * errors.mean() / np.sqrt(12)
    assert 0.6 < totals.std(ddof=1) / errors.mean() < 1.6
    assert likelihood(np.zeros((1, 1))).sum() == pytest.approx(200 * np.log(0.5))
    assert Learner("foraging", "coin.py").simulate(5)["chance"].tolist() == [0.5] * 5
    assert Learner("foraging", "coin.py", n=1.5, step_size=0).rule.n == 1.5


SAMPLER = """import numpy as np
from distmaze import Parameter, Rule
class Sampler(Rule):
    beta = Parameter(1, 0, 20)
    def start(self):
        self.q = np.zeros(2)
    def chances(self, seen):
        drawn = self.random()
        left = 1.0 * (drawn < 1 / (1 + np.exp(self.beta * (self.q[1] - self.q[0]))))
        return np.array([left, 1 - left])
    def learn(self, seen, action, reward, following, ended):
        self.q[action] += 0.3 * (reward - self.q[action])
"""


def test_a_rule_that_draws_its_choice_fits_as_the_softmax_that_it_samples():
    Path("sampler.py").write_text(SAMPLER)
    steps = Learner("foraging", "model_free", step_size=0.3, beta=6).simulate(300)
    log = {"animal": [1] * 300, "session": steps["episode"], "choice": steps["action"], "reward": steps["reward"]}
    softmax = {"method": "model_free", "free": "beta", "set": {"step_size": 0.3}}
    exact, sampled = (likelihood_of(log, {"task": "foraging", "model": model}) for model in (softmax, "sampler.py"))
    best, found = maximum(exact, 3, 0), maximum(sampled, 3, 0)
    assert exact(found.values[None]).sum() > best.height - 0.5
    log_chances, error = sampled.reported(found.values)
    assert abs(log_chances.sum() - best.height) < 3 * error < 5


def test_a_choice_that_only_some_draws_rule_out_keeps_its_small_chance():
    half_greedy = "left = 1.0 if drawn < 0.5 else 1 / (1 + np.exp(self.beta * (self.q[1] - self.q[0])))"
    Path("half.py").write_text(re.sub(r"left = 1.0 \*.*", half_greedy, SAMPLER))
    log = {"animal": [1, 1], "session": [1, 1], "choice": ["left", "right"], "reward": [1, 0]}
    likelihood = likelihood_of(log, {"task": "foraging", "model": "half.py"})
    at_12, at_16 = likelihood(np.array([[12.0], [16.0]]))[:, 1]
    assert at_16 - at_12 == pytest.approx(np.log((1 + np.exp(0.3 * 12)) / (1 + np.exp(0.3 * 16))))


def test_a_search_gains_nothing_by_making_every_draw_rule_a_choice_out():
    mixed = "left = 1.0 if drawn < self.beta / 20 else 0.99"
    Path("mixed.py").write_text(re.sub(r"left = 1.0 \*.*", mixed, SAMPLER))
    log = {"animal": [1], "session": [1], "choice": ["right"], "reward": [1]}
    likelihood = likelihood_of(
        {key: cells * 2 for key, cells in log.items()}, {"task": "foraging", "model": "mixed.py"}
    )
    never, half, always = likelihood(np.array([[0.0], [10.0], [20.0]]))[:, 0]
    assert never > half > always == likelihood.reported(np.array([20.0]))[0][0]


def test_a_rule_that_draws_gains_nothing_by_giving_a_choice_no_chance():
    Path("sure.py").write_text("""import numpy as np
from distmaze import Parameter, Rule
class Sure(Rule):
    step_size = Parameter(0.5, 0, 1)
    def start(self):
        self.kept = {"left": 0.5}
    def chances(self, seen):
        left = 0.5 + self.step_size * (self.kept["left"] - 0.5)
        return np.array([left, 1 - left])
    def learn(self, seen, action, reward, following, ended):
        self.kept["left"] = 1.0 if action == 0 else self.random()
""")
    log = BANDIT | {"choice": ["left", "right", "left", "left"]}
    likelihood = likelihood_of(log, {"task": "foraging", "model": {"method": "sure.py", "free": "step_size"}})
    nearly_sure, sure = likelihood(np.array([[0.999], [1.0]]))[:, 1]
    assert nearly_sure == pytest.approx(np.log(0.0005)) and sure < nearly_sure


def test_a_name_that_the_loops_rely_on_is_refused():
    Path("coin.py").write_text(COIN.replace("self.written", "self.task_view"))
    with pytest.raises(DistmazeError, match=r"coin\.py.*`task_view`.*another name"):
        Learner("foraging", "coin.py")


BANDIT = {"animal": [1] * 4, "session": [1] * 4, "choice": ["left"] * 4, "reward": [1, 0, 0, 1]}


@pytest.mark.parametrize("method", ["model_free", "model_based"])
def test_a_step_size_of_one_over_k_gives_the_mean_reward(method):
    model = {"method": method, "free": "beta", "set": {"step_size": "1/k"}}
    found = likelihood_of(BANDIT, {"task": "foraging", "model": model})(np.array([[2.0]]))[0]
    np.testing.assert_allclose(np.exp(found), 1 / (1 + np.exp(-2 * np.array([0, 1, 1 / 2, 1 / 3]))))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model": {"method": "recurrent", "set": {"units": 8}}}, "leave out `set`"),
        ({"model": {"method": "recurrent", "free": "beta"}}, "leave out `free`"),
        ({"model": {"method": "q_learning", "free": "trace_decay"}}, "'trace_decay' cannot be free"),
        ({"model": {"method": "model_free", "draw": {"epsilon": "uniform"}}}, "draw.epsilon: that is not one of"),
        ({"task": None, "params": {"good": 0.5}}, "`params` are those of the config's `task`"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(config, message):
    with pytest.raises(DistmazeError, match=message):
        planned(BANDIT, {"task": "foraging"} | config)


@pytest.mark.parametrize(("task", "inert"), [("foraging", ("trace_decay",)), ("two_step", ())])
def test_a_parameter_that_can_change_nothing_is_not_fitted(task, inert):
    model = planned(BANDIT | {"outcome": ["left"] * 4}, {"task": task, "model": "model_free"}).models[0].rule
    assert model.inert == inert and len(model.free) == 5 - len(inert)
    assert ("trace_decay" in model.fixed_values()) == bool(inert)


def test_a_fit_measures_a_study_s_animals_by_the_study_s_criterion_and_a_timed_out_path_as_no_choice():
    Path("track.toml").write_text(TRACK)
    phase = {"name": "all", "episodes": 30, "until": {"correct": 1, "over": 2}}
    design = {"tasks": "track.toml", "agent": {"method": "model_free"}, "phase": phase}
    study = distmaze.run_study(design, seeds=1, serial=True)
    table = study.folder / "trials.csv"
    pl.read_csv(table).with_columns(pl.col("choice").fill_null("timeout")).write_csv(table)
    found = distmaze.fit(table, models="bias", serial=True).measures.each
    for measure in ("trials to criterion", "errors"):
        ours, theirs = (one.filter(measure=measure)["level", "value"].rows() for one in (found, study.measures.each))
        assert ours == theirs != []
    distmaze.fit(table, {"model": "bias", "until": {"all": {"correct": 0, "over": 3}}}, serial=True, out="own")
    kept = distmaze.fit(table, resume="own").measures.each.filter(measure="trials to criterion")
    assert kept["value"].to_list() == [3]


def test_of_two_studies_criteria_the_first_holds_whether_the_fit_is_fresh_or_resumed():
    tables = []
    for name, over in (("a", 5), ("b", 30)):
        phase = {"name": "all", "episodes": 2, "until": {"correct": 0.6, "over": over}}
        design = {"tasks": "block_reversal", "agent": {"method": "model_free"}, "phase": phase}
        tables.append(distmaze.run_study(design, seeds=1, serial=True, out=name).folder / "trials.csv")
        pl.read_csv(tables[-1]).with_columns(animal=pl.lit(name)).write_csv(tables[-1])
    fresh = distmaze.fit(tables, models="bias", serial=True)
    distmaze.fit(tables[0], models="bias", serial=True, out="added")
    resumed = distmaze.fit(tables[1], resume="added")
    assert resumed.measures.each.equals(fresh.measures.each)
    assert all("the criterion of phase 'all' in" in " ".join(fit.reading) for fit in (fresh, resumed))


def test_a_misspelt_parameter_is_refused_in_a_config_of_format_2():
    config = {"format": 2, "task": "foraging", "model": {"method": "model_free", "free": ["stepsize", "beta"]}}
    with pytest.raises(DistmazeError, match="did you mean 'step_size'"):
        distmaze.fit(BANDIT, config, serial=True)


@pytest.mark.parametrize("method", ["q_learning", "expected_sarsa", "arm_habits"])
@pytest.mark.parametrize("choosing", [{"beta": 4, "initial_value": 0.5}, {"epsilon": 0.2}])
def test_a_fit_s_quick_forgetting_is_forgetting_the_whole_table(method, choosing):
    steps = Learner("six_arm", "q_learning", history=1, beta=3).simulate(900)
    log = {"animal": [1] * 900, "session": steps["episode"], "choice": steps["action"], "reward": steps["reward"]}
    histories = [{}] if method == "arm_habits" else [{}, {"history": 1}]
    for history in histories:
        fixed = {"step_size": 0.4, "discount": 0.8} | choosing | history
        model = {"method": method, "free": "forgetting", "set": fixed}
        likelihood = likelihood_of(log, {"task": "six_arm", "model": model})
        for forgetting in np.c_[[0, 0.003, 0.5, 0.9, 0.999, 1]]:
            plain = likelihood.replay(forgetting).chances[np.arange(900), likelihood.subject.steps.action]
            assert likelihood.reported(forgetting)[0] == pytest.approx(np.log(plain), abs=1e-10)
