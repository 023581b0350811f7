"""Fits, on logs that are simulated here."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from test_own_rules import RULE, WITH_A_DICT
from test_runs import StopAt

import distmaze
from distmaze import DistmazeError, Learner
from distmaze.fitting.comparison import protected_exceedance

pytestmark = pytest.mark.slow
SMALL = {"task": "two_step", "model": "model_free", "folds": 2, "starts": 1}


def fit(log, config=SMALL, models=None, **flags):
    return distmaze.fit(log, config, models, serial=True, **flags)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    agents = [{"method": "model_free", "set": {"tabular.step_size": 0.6}}, {"method": "model_based"}]
    design = {"tasks": "two_step", "agent": agents, "phase": {"name": "all", "episodes": 11}, "seeds": 4}
    return distmaze.run_study(design, serial=True, out=tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="module")
def log(study):
    table = pd.DataFrame(study.trials).query("seed == 0 and trial <= 30 + session")
    return table[["animal", "session", "choice", "outcome", "reward"]].reset_index(drop=True)


@pytest.fixture(scope="module")
def clean(log, tmp_path_factory):
    return fit(log, out=tmp_path_factory.mktemp("fit")).fits["log_likelihood"]


def test_a_study_s_trials_fit_with_no_config(study):
    found = distmaze.fit(study.folder / "trials.csv", serial=True)
    fits = pd.DataFrame(found.fits)
    held_out = fits.pivot(index="animal", columns="model", values="held_out_log_likelihood")
    assert (held_out.drop(columns="recurrent").idxmax(axis=1) == held_out.index.str[:-2]).all()
    assert held_out.recurrent.sum() > held_out.drop(columns="recurrent").sum().max() and (fits.choices == 1100).all()
    assert (fits.held_out_log_likelihood < fits.log_likelihood)[fits.model != "recurrent"].all()
    own = pd.DataFrame(found.parameters).query(
        "model == 'model_free' and group == 'model_free' and parameter == 'step_size'"
    )
    assert own.estimate.mean() == pytest.approx(0.6, abs=0.1) and own.hierarchical.std() < own.estimate.std()
    trials = pd.DataFrame(found.trials)
    totals = np.log(trials[["model_based_chance", "recurrent_chance"]]).sum().tolist()
    assert totals == pytest.approx([fits[fits.model == "model_based"].log_likelihood.sum(), held_out.recurrent.sum()])
    assert trials.choice.tolist() == study.trials["choice"].tolist() and len(found.differences["p"])
    assert {"Models compared", "Stay probability: animals and models"} <= distmaze.plot(found.folder).keys()


def test_the_likelihood_its_maximum_and_its_intervals_against_a_plain_program():
    steps = Learner("six_arm", "q_learning", history=2, step_size=0.5, beta=3, discount=0.6, forgetting=0.01).simulate(
        600
    )
    rows = list(zip(steps["episode"], steps["action"].astype(int), steps["reward"], strict=True))

    def cost(values):
        step_size, beta, discount, forgetting = values
        q, total, last = np.zeros((7, 7, 6)), 0, (6, 6)
        for number, (session, arm, reward) in enumerate(rows):
            ends = number + 1 == len(rows) or rows[number + 1][0] != session
            preferences = [beta * value for value in q[last].tolist()]
            offered = [one for other, one in enumerate(preferences) if other != last[1]]
            total += math.log(sum(map(math.exp, offered))) - preferences[arm]
            future = 0 if ends else max(value for other, value in enumerate(q[last[1], arm].tolist()) if other != arm)
            q[last][arm] += step_size * (reward + discount * future - q[last][arm])
            q, last = q * (1 - forgetting), (6, 6) if ends else (last[1], arm)
        return total

    Path("visits.txt").write_text("".join(f"7,{session},{arm},{reward:g},,1\n" for session, arm, reward in rows))
    found = pd.DataFrame((whole := fit("visits.txt", "six_arm", "q_history_2")).parameters).query(
        "model == 'q_history_2'"
    )
    best, bounds = -whole.fits["log_likelihood"][0], [(0, 1), (0, 50), (0, 1), (0, 1)]
    assert best == pytest.approx(cost(found.estimate), abs=1e-8)
    rival = optimize.minimize(cost, [0.5, 3, 0.6, 0.01], method="SLSQP", bounds=bounds, tol=1e-9)
    assert rival.success and best == pytest.approx(rival.fun, abs=1e-4)
    others = found.estimate.drop(1)
    for end in (found.low[1], found.high[1]):
        edge = optimize.minimize(
            lambda x, beta=end: cost(np.insert(x, 1, beta)), others, method="SLSQP", bounds=[(0, 1)] * 3, tol=1e-6
        )
        assert edge.success and edge.fun - best == pytest.approx(1.92, abs=0.05)
    assert whole.fits["bic"][0] == pytest.approx(2 * best + 4 * np.log(600))


def test_forced_trials_teach_but_are_not_scored(log):
    found = fit(log.assign(forced=log.index % 4 == 0))
    trials = pd.DataFrame(found.trials)
    assert found.fits["choices"][::2].sum() == trials.scored.sum() == (log.index % 4 > 0).sum()
    assert "forced (the models still learn from these)" in found.reading[-1]
    values = (
        pd.DataFrame(found.fits)
        .iloc[0][["step_size", "beta", "trace_decay", "perseveration", "bias_left"]]
        .astype(float)
    )
    first = trials[trials.animal == trials.animal[0]]
    fixed = SMALL | {"model": {"method": "model_free", "set": values.to_dict(), "free": []}}
    np.testing.assert_allclose(fit(log, fixed).trials["model_free_chance"][: len(first)], first.model_free_chance)


def test_a_choice_that_the_task_does_not_allow_there_is_refused():
    Path("log.csv").write_text("1,1,2,1\n1,1,3,1\n1,1,3,0\n")
    with pytest.raises(DistmazeError, match="line 3: six_arm does not allow choice 3 at 3"):
        fit("log.csv", "six_arm")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda log: log.assign(choice=1 * (log.choice == "right")),
            r"log.csv, line 2: two_step has no choice '\d'.*codes.choice",
        ),
        (
            lambda log: log.drop(columns="outcome"),
            "line 2: choice .* does not tell which steps the animal took; .*outcome",
        ),
        (lambda log: log.assign(reward=log.reward.where(log.index != 5)), "line 7: has a choice but no reward"),
    ],
)
def test_a_row_that_tells_no_steps_is_named(log, spoil, message):
    spoil(log).to_csv("log.csv", index=False)
    with pytest.raises(DistmazeError, match=message):
        fit("log.csv")
    assert not Path("runs").exists()


def test_a_jackpot_on_the_last_row_does_not_change_the_fit(log, clean):
    jackpot = log.assign(reward=log.reward.where(log.index < len(log) - 1, 999))
    assert fit(jackpot).fits["log_likelihood"] == pytest.approx(clean, abs=1e-3)


def test_rewards_in_other_units_neither_overflow_nor_change_the_fit(log, clean):
    assert fit(log.assign(reward=1e4 * log.reward)).fits["log_likelihood"] == pytest.approx(clean, abs=1e-3)


def test_chance_choices_are_not_flattered():
    random = np.random.default_rng(0)
    log = {
        "animal": np.repeat(range(4), 400),
        "session": np.tile(np.arange(400) // 80, 4),
        "reward": random.integers(2, size=1600),
    }
    found = fit(
        log | {"choice": random.choice(["left", "right"], 1600)},
        {"task": "foraging", "model": ["model_free", "recurrent"]},
    )
    assert found.models["held_out_per_choice"].min() > np.log(2) - 0.002
    assert (
        any("No better than chance" in line for line in found.verdict) and "not pinned down" in found.parameters["flag"]
    )


def test_the_network_finds_what_a_readable_model_misses():
    random, choices = np.random.default_rng(0), [0, 1, 1]
    for _ in range(5997):
        choices.append(choices[-3] ^ (random.random() < 0.1))
    log = {
        "animal": [1] * 6000,
        "session": np.arange(6000) // 300,
        "reward": np.zeros(6000),
        "choice": np.array(["left", "right"])[choices],
    }
    models = pd.DataFrame(fit(log, {"task": "foraging", "model": ["choice_kernel", "recurrent"], "folds": 2}).models)
    assert stats.entropy([0.1, 0.9]) - 0.02 < models.held_out_per_choice[0] < 0.45 and models.model[0] == "recurrent"


def test_a_fit_stops_resumes_and_grows(log, clean):
    with pytest.raises(distmaze.Interrupted, match="--resume part"):
        fit(log, out="part", listener=StopAt(0.2))
    assert distmaze.fit(resume="part").fits["log_likelihood"].tolist() == clean.tolist()
    jobs = Path("part/jobs.jsonl").read_text().count("\n")
    assert len(distmaze.fit(resume="part", models="choice_kernel").fits["model"]) == 6
    assert Path("part/jobs.jsonl").read_text().count("\n") == jobs + 5  # 2 fits, 2 simulations, 1 hierarchy
    shutil.copytree("part", "theirs", ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(DistmazeError, match="not a folder that a fit wrote"):
        distmaze.fit(resume="theirs")


def test_a_rule_of_one_s_own_fits_the_same_compiled_or_not(log):
    Path("quick.py").write_text(RULE), Path("slow.py").write_text(WITH_A_DICT)
    fits = fit(log[:40], models="quick.py:Sticky,slow.py").fits
    assert fits["log_likelihood"][0] == pytest.approx(fits["log_likelihood"][1], abs=1e-3) and "rate" in fits


@pytest.mark.long
def test_recovery_reproduces_wilson_and_collins_and_intervals_cover():
    found = distmaze.fit(config="wilson_collins", serial=True)
    diagonal = found.confusion["share"].reshape(5, 5).diagonal()
    assert diagonal == pytest.approx([0.97, 0.96, 0.94, 0.93, 0.72], abs=0.13)
    assert 0.92 < found.recovery["coverage"].mean() < 0.98 and "Model recovery" in distmaze.plot(found)


def test_recovery_needs_no_log():
    models = [{"method": "win_stay_lose_shift", "ranges": {"epsilon": [0.05, 0.3]}}, {"method": "bias"}]
    found = distmaze.fit(
        config={"task": "block_reversal", "model": models, "recover": True, "recoveries": 3}, serial=True
    )
    assert found.confusion["share"].reshape(2, 2)[0].tolist() == [1, 0]


def test_protected_exceedance():
    assert protected_exceedance(np.zeros((10, 4))) == pytest.approx(0.25)
    # With certain evidence the posterior is a beta, and the two hypotheses' likelihoods are plain products.
    varied, even = 1 / (11 * 45), 0.5**10
    wanted = (varied * stats.beta.sf(0.5, 9, 3) + even / 2) / (varied + even)
    assert protected_exceedance(100.0 * np.eye(2)[[0] * 8 + [1] * 2])[0] == pytest.approx(wanted, abs=1e-3)


def test_a_rule_that_caps_a_parameter_at_its_start_is_fitted_as_written(log):
    Path("cap.py").write_text("""import numpy as np
from distmaze import Parameter, Rule
class Capped(Rule):
    stay = Parameter(0.5, 0.01, 0.99)
    def start(self):
        self.chance, self.last = min(self.stay, 0.7), 0
    def chances(self, seen):
        return np.where(np.arange(self.actions) == self.last, self.chance, 1 - self.chance)
    def learn(self, seen, action, reward, following, ended):
        self.last = int(action)
""")
    choices = {"animal": [1] * 100, "session": [1] * 100, "choice": ["left"] * 100, "reward": [0] * 100}
    found = fit(choices, {"task": "foraging", "model": "cap.py"})
    assert found.fits["log_likelihood"][0] == pytest.approx(100 * np.log(0.7))
    assert "Never chosen: right" in found.reading[2]


def test_recovery_has_the_log_s_units_and_only_its_free_choices(log):
    model = {"method": "model_free", "free": ["step_size", "beta"]}
    config = SMALL | {"model": model, "recoveries": 6, "recover": True}
    plain, drops, forced = (
        pd.DataFrame(fit(one, config).recovered).query("parameter == 'step_size'").eval("high - low").to_numpy()
        for one in (log, log.assign(reward=20 * log.reward), log.assign(forced=log.index % 10 > 0))
    )
    assert np.median(drops) == pytest.approx(np.median(plain), rel=0.2) and forced.mean() > 1.5 * plain.mean()


def test_held_out_choices_do_not_move_their_own_fold_s_fit(log):
    """The last session is changed, so the learning before it is the same."""
    own = log[(log.animal == log.animal[0]) & (log.session <= 2)]
    other = own.assign(choice=own.choice.where(own.session == 1, "left"))
    first, second = (
        json.loads((fit(one).folder / "jobs.jsonl").read_text().strip().split("\n")[0]) for one in (own, other)
    )
    assert first["folds"][1][0]["state"] == second["folds"][1][0]["state"]
    assert first["whole"][0]["state"]["values"] != second["whole"][0]["state"]["values"]


def test_marks_that_are_summed_may_be_blank_and_whole_sessions_forced(log):
    marked = log.assign(a=np.where(log.session.between(2, 5), "1", ""), b=np.where(log.session > 5, "1", ""))
    found = fit(marked, SMALL | {"columns": {"forced": ["a", "b"]}}, "recurrent")
    assert set(found.fits["choices"]) == {31}
