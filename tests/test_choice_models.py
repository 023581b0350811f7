"""Choice models: what they are given, what is refused, and their numbers against exact ones."""

import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars import col
from scipy.special import xlogy

import distmaze
from distmaze import DistmazeError, Learner
from distmaze.fitting import catalogue
from distmaze.fitting.choices import FullChoices
from distmaze.fitting.inputs import gather_inputs
from distmaze.fitting.peeking import check_for_peeking
from distmaze.fitting.plan import make_plan
from distmaze.fitting.simulated_trials import as_animal
from distmaze.fitting.simulation import Simulation
from distmaze.fitting.simulation_jobs import simulated

pytestmark = pytest.mark.slow

STAY = """import numpy as np
import distmaze

class Stay(distmaze.ChoiceModel):
    parameter_count = 1

    def fit(self, choices):
        last = choices.history(1)[:, :2]
        counted = choices.scored & last.any(axis=1)
        self.parameters["stay"] = last[counted, choices.action[counted]].mean()
        return self

    def probabilities(self, last):
        return 0.5 + (self.parameters["stay"] - 0.5) * (last - last[:, ::-1])

    def log_probabilities(self, choices):
        last = choices.history(1)[:, :2]
        return np.log(self.probabilities(last))

    def signals(self, choices):
        return {"was_left": choices.history(1)[:, 0]}

    def simulate(self, simulation):
        for _ in simulation:
            simulation.choose(self.probabilities(simulation.history(1)[:, :2]))
"""
LEVERS = str(Path(__file__).parent.parent / "configs" / "fits" / "bandit" / "bandit.toml")
LAST = "last = choices.history(1)[:, :2]\n        return"


def sticky_log(stays=(0.85, 0.7), sessions=4, trials=40):
    """Each animal repeats its last choice with its own probability. `stayed` is empty on a session's first trial."""
    random, rows = np.random.default_rng(0), []
    for animal, stay in enumerate(stays):
        for session in range(sessions):
            switches = random.random(trials) > stay
            for trial, side in enumerate(switches.cumsum() % 2):
                stayed = bool(~switches[trial]) if trial else None
                rows.append((f"rat{animal}", session, ["left", "right"][side], int(random.integers(2)), stayed))
    return pl.DataFrame(rows, ["animal", "session", "choice", "reward", "stayed"], orient="row")


def fit(text=STAY, log=None, *more_models, **flags):
    Path("stay.py").write_text(text)
    log = (sticky_log() if log is None else log).drop("stayed", strict=False)
    models = [{"name": "stay", "method": "stay.py"}, *more_models]
    return distmaze.fit(log, {"task": LEVERS, "model": models, "folds": 2, "recoveries": 2}, serial=True, **flags)


def planned(log, config):
    inputs = gather_inputs([log], config, None, {}, None)
    return make_plan(inputs.log, inputs.tasks, inputs.file, print)


def studied(task, episodes=2):
    design = {"tasks": task, "agent": {"method": "model_free"}, "phase": {"name": "all", "episodes": episodes}}
    return planned(distmaze.run_study(design, seeds=1, serial=True).folder / "trials.csv", {"model": "bias"})


def log_likelihood(trials, stay):
    stayed = trials["stayed"]
    return xlogy(stayed.sum(), stay) + xlogy((~stayed).sum(), 1 - stay) + stayed.null_count() * np.log(0.5)


def held_out_log_likelihood(trials):
    odd, even = trials.filter(col("session") % 2 == 1), trials.filter(col("session") % 2 == 0)
    return log_likelihood(odd, even["stayed"].mean()) + log_likelihood(even, odd["stayed"].mean())


def test_a_user_s_model_is_fitted_scored_simulated_and_recovered():
    log = sticky_log()
    found = fit(recover=True)
    for own, row in zip(log.partition_by("animal"), found.frame("fits").filter(model="stay").to_dicts(), strict=True):
        assert row["stay"] == pytest.approx(own["stayed"].mean())
        assert row["log_likelihood"] == pytest.approx(log_likelihood(own, row["stay"]))
        assert row["held_out_log_likelihood"] == pytest.approx(held_out_log_likelihood(own))
        assert row["bic"] == pytest.approx(np.log(160) - 2 * row["log_likelihood"])

    assert found.verdict[0].startswith("stay predicts held-out choices best")
    assert np.log(found.trials["stay_chance"]).sum() == pytest.approx(found.models["log_likelihood"][0])
    assert found.trials["stay_was_left"][1:40].tolist() == (log["choice"][:39] == "left").to_list()
    assert found.frame("confusion").filter(simulated="stay", best="stay")["share"].item() == 1
    assert "stay" in found.frame("behaviour")["model"] and "Parameters of stay" in distmaze.plot(found)


def test_a_pooled_model_has_one_estimate_and_pays_for_it_once():
    log = sticky_log()
    found = fit(STAY.replace("parameter_count = 1", "parameter_count = 1\n    pooled = True"))
    total = found.frame("models").filter(model="stay").row(0, named=True)
    assert found.frame("fits").filter(model="stay")["stay"].to_list() == pytest.approx([log["stayed"].mean()] * 2)
    assert total["held_out_log_likelihood"] == pytest.approx(held_out_log_likelihood(log))
    assert total["bic"] == pytest.approx(np.log(320) - 2 * log_likelihood(log, log["stayed"].mean()))
    assert "stay" in found.frame("behaviour")["model"]


def test_a_model_with_only_two_methods_can_win_and_is_left_out_of_simulations():
    found = fit(STAY[: STAY.index("    def signals")].replace("parameter_count = 1", ""), recover=True)
    assert found.verdict[0].startswith("stay predicts") and "no parameter count" in " ".join(found.verdict)
    assert "stay is left out of the simulations, as it has no method `simulate`." in found.reading
    assert "Left out of recovery: stay" in found.verdict[-1] and "stay" not in found.frame("behaviour")["model"]
    assert found.frame("models")["bic"].is_null().to_list() == [True, False]


def test_a_user_s_benchmark_does_not_compete_and_is_the_measure_of_the_others():
    log = sticky_log()
    found = fit(STAY.replace("parameter_count = 1", 'role = "benchmark"'))
    bias = found.frame("models").filter(model="bias").row(0, named=True)
    gain = sum(map(held_out_log_likelihood, log.partition_by("animal"))) - bias["chance"]
    assert bias["share_of_yardstick"] == pytest.approx((bias["held_out_log_likelihood"] - bias["chance"]) / gain)
    assert found.verdict[0].startswith("bias has") and "of the benchmark's gain" in found.verdict[1]
    assert "Share of the benchmark's gain" in found.in_words()["Models, best first"][0]
    with pytest.raises(DistmazeError, match="stay and recurrent are both benchmarks"):
        fit(STAY.replace("parameter_count = 1", 'role = "benchmark"'), log, "recurrent")


def test_a_model_that_memorises_its_training_choices_gains_nothing_on_held_out_ones():
    found = fit("""import numpy as np
import distmaze
class Memory(distmaze.ChoiceModel):
    def fit(self, choices):
        self.seen = dict(zip(choices.table.select("session", "trial").rows(), choices.action))
    def log_probabilities(self, choices):
        recalled = np.array([self.seen.get(key, -1) for key in choices.table.select("session", "trial").rows()])
        return choices.log_softmax(20.0 * (recalled[:, None] == np.arange(2)))
""")
    row = found.frame("models").filter(model="stay").row(0, named=True)
    assert row["log_likelihood"] > -1e-3 and row["held_out_per_choice"] == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    "last",
    [
        "np.eye(2)[choices.action]",
        "np.eye(2)[np.roll(choices.action, -1)]",
        "choices.history(1)[:, :2] * choices.reward[:, None]",
        "np.eye(2)[(choices.table['choice'] == 'right').to_numpy() * 1]",
        "choices.history(1)[:, :2] * choices.action.mean()",
        "vars(self).setdefault(f'{len(choices)} rows', np.eye(2)[choices.action])",
    ],
    ids=["this choice", "the next choice", "this reward", "the table's choice", "a mean over all rows", "a cache"],
)
def test_a_model_that_peeks_is_refused(last):
    with pytest.raises(DistmazeError, match=r"model stay: its probabilities at trial \d+ of session \d of rat0 depend"):
        fit(STAY.replace(LAST, f"last = {last}\n        return"))


def test_a_model_that_reads_its_choice_from_the_next_observation_is_refused():
    steps = Learner("six_arm", "q_learning", beta=1).simulate(60)
    log = {"animal": [1] * 60, "session": steps["episode"], "choice": steps["action"], "reward": steps["reward"]}
    plan = planned(log, {"task": "six_arm", "model": "bias"})
    choices = FullChoices.of(plan.animals, plan.task_list)

    def from_observation(shift):
        return lambda given: given.log_softmax(np.eye(7)[np.roll(given.observation, shift), :6])

    check_for_peeking(from_observation(0), choices, 0)
    with pytest.raises(DistmazeError, match="depend on that choice"):
        check_for_peeking(from_observation(-1), choices, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("np.log(self.probabilities(last))", "np.log(self.probabilities(last))[:, 0]", r"shape \(160,\).*\(160, 2\)"),
        ("np.log(self.probabilities(last))", "self.probabilities(last)", "sum to 3.29744 at trial 1 of session 0"),
        ("np.log(self.probabilities(last))", "np.where(last, 0, -np.inf)", "gave -inf for 'left' at trial 1"),
        ("np.log(self.probabilities(last))", "choices.log_softmax(np.random.rand(2))", "different results"),
        ("np.log(self.probabilities(last))", "np.log(self.chances(last))", r"stay\.py, line 18: AttributeError"),
        ("def fit(", "def train(", r"needs a method fit\(self, choices\)"),
        ("]].mean()", "]]", "its parameter 'stay' is array"),
        ("parameter_count = 1", "parameter_count = 1.5", "parameter_count is 1.5"),
        ("parameter_count = 1", "role = 'best'", "its role is 'best'"),
        ("history(1)[:, 0]}", "history(1)}", "its signal 'was_left' has the shape"),
        ("choose(self.prob", "choose(2 * self.prob", "must be at least 0, and sum to 1"),
        ("simulation.choose(", "(", "passed over a decision"),
        ("in simulation:", "in zip(range(3), simulation):", "stopped early"),
        ("(distmaze.ChoiceModel)", "", "no subclass of distmaze.Rule or distmaze.ChoiceModel"),
    ],
)
def test_a_faulty_model_is_refused_with_the_cause(old, new, message):
    assert old in STAY
    with pytest.raises(DistmazeError, match=f"model stay: .*{message}"):
        fit(STAY.replace(old, new), sticky_log(stays=[0.8]))


def test_a_model_is_stored_with_the_fit_and_keyed_by_its_text_and_settings():
    text = STAY.replace("    def fit(", "    def __init__(self, less=0):\n        self.less = less\n\n    def fit(")
    text = text.replace("]].mean()", "]].mean() - self.less")
    first = fit(text, out="fit").frame("fits").filter(model="stay")["stay"]
    jobs = Path("fit/jobs.jsonl").read_text()

    Path("stay.py").write_text(text.replace("- self.less", "- self.less - 0.1"))
    with pytest.raises(DistmazeError, match="was edited"):
        distmaze.fit(resume="fit")
    distmaze.fit(resume="fit", config="fit/fit.toml")
    assert Path("fit/jobs.jsonl").read_text() == jobs

    for less in (0, 0.2):
        config = {"model": {"name": "stay", "method": "stay.py", "set": {"less": less}}}
        again = distmaze.fit(resume="fit", config=config).frame("fits").filter(model="stay")["stay"]
        assert again.to_list() == pytest.approx((first - 0.1 - less).to_list())


def test_a_shipped_model_takes_one_file(monkeypatch, tmp_path):
    from distmaze.fitting import choice_models

    Path("staying.py").write_text(STAY.replace("parameter_count = 1", 'name = "staying"'))
    monkeypatch.setattr(choice_models, "__path__", [*choice_models.__path__, str(tmp_path)])
    monkeypatch.setattr(catalogue, "shipped_choice_models", catalogue.shipped_choice_models.__wrapped__)
    log = sticky_log(stays=[0.8])
    found = distmaze.fit(log.drop("stayed"), {"task": LEVERS, "folds": 2}, "staying", serial=True)
    assert found.fits["held_out_log_likelihood"][0] == pytest.approx(held_out_log_likelihood(log))


def test_choices_have_a_row_for_each_decision_and_the_reward_that_followed_it():
    log = {
        "animal": ["a"] * 4,
        "session": [1, 1, 1, 2],
        "choice": ["left", "right", "right", "left"],
        "outcome": ["right", "right", "left", "left"],
        "reward": [2, 0, 1, 1],
        "forced": [0, 1, 0, 0],
    }
    plan = planned(log, {"task": "two_step", "model": "bias"})
    choices = FullChoices.of(plan.animals, plan.task_list)
    assert [choices.actions[action] for action in choices.action] == log["choice"]
    assert choices.reward.tolist() == log["reward"] and choices.scored.tolist() == [True, False, True, True]
    assert choices.table["outcome"].to_list() == log["outcome"]

    assert choices.actions == ("left", "right")  # the task's `poke` never has an alternative
    assert choices.history(2).tolist() == [[0] * 8, [1, 0, 2, 0, 0, 0, 0, 0], [0, 1, 0, 0, 1, 0, 2, 0], [0] * 8]
    assert not choices.take(np.array([0, 2])).history(2).any()


@pytest.mark.parametrize("task", ["two_step", "daw_two_step", "six_arm"])
def test_a_simulation_shows_a_model_what_a_fit_to_its_trials_would(task):
    plan = studied(task)
    simulation, shown, results = Simulation(plan.animals[0], plan.task_list, 0), [], []
    for decision in simulation:
        shown.append(np.r_[decision.observation, decision.offered, decision.starts_session, simulation.history(2)[0]])
        results.append(simulation.choose(decision.offered / decision.offered.sum()))

    animal = as_animal(simulation.finished_blocks, plan.task_list, plan.animals[0])
    choices = FullChoices.of([animal], plan.task_list)
    assert np.array_equal(
        shown, np.c_[choices.observation, choices.offered, choices.starts_session, choices.history(2)]
    )
    assert [result.reward for result in results] == choices.reward.tolist()
    assert len(animal.trial) == len(plan.animals[0].trial) and choices.starts_session.sum() == 2


@pytest.fixture(scope="module")
def network():
    """A plan, and a network that has learned that each choice tends to repeat the one before last."""
    random, sides = np.random.default_rng(0), [0, 1]
    for _ in range(2398):
        sides.append(sides[-2] ^ (random.random() < 0.1))
    log = {"animal": [1] * 2400, "session": np.arange(2400) // 600, "reward": random.integers(2, size=2400)}
    rule = {"method": "model_free", "free": [], "set": {"step_size": 0.3, "beta": 0.5}}
    plan = planned(log | {"choice": np.array(["left", "right"])[sides]}, {"task": LEVERS, "model": [rule, "recurrent"]})
    choices = FullChoices.of(plan.animals, plan.task_list)
    return plan, plan.benchmark.new(0, [plan.models[0].new(0).fit(choices)]).fit(choices)


def test_the_network_acts_on_the_probabilities_that_it_gives_its_own_simulated_choices(network, monkeypatch):
    plan, model = network
    simulation, acted_on = Simulation(plan.animals[0], plan.task_list, 0), []
    draw = simulation._draw  # noqa: SLF001

    def noting_draw(decision, probabilities):
        acted_on.append(simulation.correction(decision, probabilities))
        return draw(decision, probabilities)

    monkeypatch.setattr(simulation, "_draw", noting_draw)
    model.simulate(simulation)
    choices = FullChoices.of([as_animal(simulation.finished_blocks, plan.task_list)], plan.task_list)
    assert 0.85 < np.mean(choices.action[2:] == choices.action[:-2]) < 0.95  # its base alone gives about 0.5
    first_stream = slice(20, 470)  # a pass cuts the steps into streams, each of which starts with no memory
    predicted = np.exp(model.log_probabilities(choices))
    np.testing.assert_allclose(np.array(acted_on)[first_stream], predicted[first_stream], atol=1e-4)


def test_the_config_says_which_models_are_simulated():
    found = fit(
        STAY,
        sticky_log(stays=[0.8]),
        {"method": "recurrent", "simulate": True},
        {"method": "choice_kernel", "simulate": False},
    )
    assert found.frame("behaviour")["model"].unique(maintain_order=True).to_list() == ["", "stay", "recurrent"]


def test_an_action_that_is_never_an_alternative_is_hidden_from_a_model():
    Path("poke.toml").write_text("""actions = ["poke", "left", "right"]
start = { chamber = "centre" }
steps = 80
[graph]
centre = { poke = "levers" }
levers = { left = "centre", right = "centre" }
[[rule]]
when = { into = "centre" }
then = { reward = "flip(0.5)", end_trial = true }
""")
    Path("stay.py").write_text(STAY)
    log = sticky_log(stays=[0.8])
    models = [{"name": "stay", "method": "stay.py"}, {"method": "recurrent", "simulate": True}]
    found = distmaze.fit(log.drop("stayed"), {"task": "poke.toml", "model": models, "folds": 2}, serial=True)
    assert found.fits["held_out_log_likelihood"][0] == pytest.approx(held_out_log_likelihood(log))
    assert not found.trials["stay_chance_poke"].any()
    is_left = found.trials["choice"] == "left"
    for model in ("stay", "bias", "recurrent"):
        assert found.trials[f"{model}_chance_left"][is_left] == pytest.approx(found.trials[f"{model}_chance"][is_left])


def test_choices_that_differ_only_in_case_are_measured_apart():
    Path("case.toml").write_text("""map = "a S A"
actions = ["east", "west"]
start = { chamber = "S" }
steps = 4
[[rule]]
when = { into = ["a", "A"] }
then = { reward = 1, end = true }
""")
    log = {"animal": [1] * 4, "session": [1] * 4, "reward": [1] * 4}
    log |= {"choice": ["a", "A", "A", "A"], "path": ["S:west", "S:east", "S:east", "S:east"]}
    found = distmaze.fit(log, {"task": "case.toml", "model": "bias", "folds": 2}, serial=True).frame("behaviour")
    shares = found.filter(col("measure").str.ends_with("choice"), col("level") != "")
    assert dict(shares.select("level", "value").rows()) == {"a": 25, "A": 75}


def choices_in(task, episodes=2):
    plan = studied(task, episodes)
    return FullChoices.of(plan.animals, plan.task_list)


def reading(cells):
    """A model whose probabilities depend on a value for each row."""

    def log_probabilities(given):
        codes = np.array([zlib.crc32(str(cell).encode()) % 97 / 97 for cell in cells(given)])
        return given.log_softmax(np.outer(codes, np.arange(len(given.actions))))

    return log_probabilities


@pytest.mark.parametrize("task", ["daw_two_step", "block_reversal", "plus_maze"])
def test_a_model_may_read_earlier_trials_but_of_the_present_one_only_what_is_known(task):
    choices = choices_in(task, episodes=8 if task == "plus_maze" else 1)
    known = ["animal", "group", "phase", "session", "trial", "forced", "learning"]

    def first_rows(given):
        return np.flatnonzero(given.starts_trial)[given.starts_trial.cumsum() - 1]

    check_for_peeking(reading(lambda given: given.table.select(known).rows()), choices, 0)
    check_for_peeking(reading(lambda given: given.table.shift(1)[first_rows(given)].rows()), choices, 0)

    peeks = [lambda given, name=name: given.table[name] for name in ("path", "choice", "reward")]
    peeks += {
        "daw_two_step": [lambda given: given.table["path"].shift(1), lambda given: given.table["second_choice"]],
        "block_reversal": [lambda given: given.table["target"]],
        "plus_maze": [lambda given: given.table["turn"], lambda given: np.roll(given.observation, -1)],
    }[task]
    for cells in peeks:
        with pytest.raises(DistmazeError, match="depend on that choice"):
            check_for_peeking(reading(cells), choices, 0)


def test_a_probe_keeps_the_stages_of_each_trial_together():
    choices = choices_in("daw_two_step")

    def paired(given):
        assert np.array_equal(given.observation == choices.observation[0], np.arange(len(choices)) % 2 == 0)
        assert given.table[::2].equals(given.table[1::2])
        assert np.array_equal(given.starts_session, choices.starts_session)
        return given.observation

    check_for_peeking(reading(paired), choices, 0)


def test_a_fold_that_ends_within_a_trial_leaves_the_model_whole_trials():
    Path("stay.py").write_text(
        STAY.replace("counted =", "assert choices.table[::2].equals(choices.table[1::2]); counted =")
    )
    log = studied("daw_two_step", episodes=1).log.select("animal", "session", "choice", "reward", "path")
    plan = planned(log, {"task": "daw_two_step", "model": "stay.py"})
    choices = FullChoices.of(plan.animals, plan.task_list)
    assert (choices.fold[::2] != choices.fold[1::2]).any()
    for fold in range(5):
        plan.models[0].new(0).fit(choices.holding_out(fold))


def test_an_error_that_only_a_probe_causes_says_so():
    log = sticky_log(stays=[0.8])
    lefts = (log["choice"] == "left").sum()
    with pytest.raises(DistmazeError, match=r"stay: only in the check for peeking.*stay\.py, line 17: AssertionError"):
        fit(STAY.replace(LAST, f"assert (choices.action == 0).sum() == {lefts}; {LAST}"), log)


@pytest.mark.parametrize("declared", ["parameter_count = None", "parameter_count = 1; pooled = True"])
def test_a_model_that_the_benchmark_cannot_start_from_has_no_share(declared):
    Path("benchmark.py").write_text(STAY.replace("parameter_count = 1", 'role = "benchmark"'))
    weaker = STAY.replace("parameter_count = 1", declared).replace("]].mean()", "]].mean() - 0.15")
    found = fit(weaker, sticky_log(stays=[0.85]), "benchmark.py")
    shares = dict(found.frame("models").select("model", "share_of_yardstick").rows())
    assert shares["stay"] is None and shares["bias"] < 0.2
    assert "Its share of the benchmark's gain is not given" in " ".join(found.verdict)


def test_figures_from_bic_do_not_pass_over_a_model_that_has_none():
    Path("other.py").write_text(STAY.replace("parameter_count = 1", "").replace("]].mean()", "]].mean() - 0.15"))
    found = fit(STAY, sticky_log(stays=[0.85]), "other.py")
    assert found.frame("models")["protected_exceedance"].is_null().all()
    assert "BIC agrees. That leaves out the models with no parameter count: other.py." in found.verdict


def test_a_trial_with_no_decision_is_an_unscored_row_in_fits_and_simulations():
    Path("forced.toml").write_text("""actions = ["left", "right"]
start = { chamber = "one_lever" }
steps = 41
[graph]
one_lever = { left = "both" }
both = { left = "one_lever", right = "one_lever" }
[[rule]]
when = {}
then = { reward = "flip(0.5)", end_trial = true }
""")
    plan = studied("forced.toml")
    choices = FullChoices.of(plan.animals, plan.task_list)
    assert choices.reward.tolist() == plan.log["reward"].to_list()
    assert choices.scored.tolist() == [trial % 2 == 1 for trial in range(41)] * 2

    simulation, histories, rewards = Simulation(plan.animals[0], plan.task_list, 0), [], []
    for decision in simulation:
        histories.append(simulation.history(3)[0])
        (forced,) = decision.forced_before
        rewards += [forced.reward, simulation.choose([0.5, 0.5]).reward]
    played = FullChoices.of([as_animal(simulation.finished_blocks, plan.task_list, plan.animals[0])], plan.task_list)
    assert np.array_equal(histories, played.history(3)[played.scored])
    assert rewards == np.delete(played.reward, [40, 81]).tolist()

    # The last choice is always the forced left, so `stay` is the share of free choices that are left.
    Path("stay.py").write_text(STAY)
    log = plan.log.select("animal", "session", "choice", "reward", "path")
    found = distmaze.fit(log, {"task": "forced.toml", "model": "stay.py", "folds": 2}, serial=True)
    assert found.fits["stay"][0] == pytest.approx(np.mean(choices.action[choices.scored] == 0))


def test_an_animal_that_is_simulated_for_recovery_has_a_table_like_the_real_one_s():
    log = sticky_log(stays=[0.8]).drop("stayed")
    phase = pl.when(col("session") < 2).then(pl.lit("early")).otherwise(pl.lit("late"))
    log = log.with_columns(group=pl.lit("sham"), phase=phase, forced=pl.int_range(pl.len()) % 7 == 0, target="choice")
    plan = planned(log, {"task": LEVERS, "model": "bias"})
    (real,) = plan.animals
    table = as_animal(simulated(plan.models[0], real, plan.task_list, 0), plan.task_list, real).table
    labels = ["group", "phase", "session", "trial", "forced"]
    assert table.schema == real.table.schema and table.select(labels).equals(real.table.select(labels))


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_model_whose_fit_cannot_be_repeated_is_refused(is_reported):
    Path("fits").write_text("")  # a count of the fits stands in for unseeded random numbers
    text = STAY.replace("import distmaze", "import distmaze\nfrom pathlib import Path")
    counting = 'Path("fits").write_text(Path("fits").read_text() + "x")\n        counted ='
    text = text.replace("counted =", counting).replace("]].mean()", ']].mean() - len(Path("fits").read_text()) / 50')
    if not is_reported:
        text = text.replace('self.parameters["stay"]', "self.stay")
    with pytest.raises(DistmazeError, match=r"model stay: two fits to the same choices differ.*self\.seed"):
        fit(text, sticky_log(stays=[0.8]))


@pytest.mark.parametrize("value", [None, np.zeros(2), [np.int64(1)], {"inner": None}])
def test_a_setting_that_cannot_be_stored_is_refused(value):
    with pytest.raises(DistmazeError, match=r"set.*'count' does not.*tolist"):
        fit(STAY, None, {"name": "other", "method": "stay.py", "set": {"count": value}})


@pytest.mark.parametrize("name", catalogue.shipped_choice_models())
def test_every_shipped_choice_model_is_causal_and_repeatable_and_ignores_held_out_choices(name):
    log = sticky_log(stays=[0.8]).drop("stayed")

    def predictions(fitted_to, predicted):
        """The probabilities of the choices in one log, from a fit to another that holds out sessions 1 and 3."""
        plan = planned(fitted_to, {"task": LEVERS, "model": name, "folds": 2})
        models = {model.label: model for model in plan.models}
        training = FullChoices.of(plan.animals, plan.task_list).holding_out(1)
        model = models[name].new(0, [models["bias"].new(0).fit(training)]).fit(training)
        choices = FullChoices.of(planned(predicted, {"task": LEVERS, "model": "bias"}).animals, plan.task_list)
        model.check(choices)
        if model.can_simulate:
            blocks = simulated(model, plan.animals[0], plan.task_list, 0)
            assert sum(len(block.log.sessions) for block in blocks) == 4
        return np.exp(model.log_probabilities(choices))

    original = predictions(log, log)
    assert original.sum(axis=1) == pytest.approx(1, abs=1e-4) and original.min() > 0

    # The rows from 130 on are held out, and come after every training choice.
    other_side = col("choice").replace({"left": "right", "right": "left"})
    changed = log.with_columns(pl.when(pl.int_range(pl.len()) >= 130).then(other_side).otherwise("choice"))
    assert predictions(changed, changed)[:131] == pytest.approx(original[:131], abs=1e-5)
