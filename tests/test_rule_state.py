"""What a rule holds stays right in a fit, in another task, and after saving."""

from pathlib import Path

import numpy as np
import pytest
from test_agent_settings import TASK
from test_agents import task_of
from test_likelihood import likelihood_of

from distmaze import DistmazeError, Learner, Parameter, Rule, load_agent, softmax
from distmaze.agents.control import ControlRule
from distmaze.agents.running.runner import Check

CAPPED = """import numpy as np
from distmaze import Parameter, Rule
class Capped(Rule):
    left = Parameter(0.2, 0, 4)
    def start(self):
        self.left = min(self.left, 1)
    def chances(self, seen):
        return np.array([0.1 + 0.8 * self.left, 0.9 - 0.8 * self.left])
"""


@pytest.fixture
def in_plain_python(monkeypatch):
    monkeypatch.setattr("distmaze.agents.running.runner.Record", lambda rule: None)
    monkeypatch.setattr("distmaze.agents.running.runner._checked", lambda *_: Check(why_slow="it is being tested"))


class Annealing(Rule):
    rate = Parameter(0.3, 0, 1)
    beta = Parameter(2, 0, 9)

    def start(self):
        self.q = np.zeros(self.actions)

    def chances(self, seen):
        return softmax(self.beta * self.q)

    def learn(self, seen, action, reward, following, ended):
        self.q[action] += self.rate * (reward - self.q[action])

    def end_trial(self):
        self.rate *= 0.99


class Guessing(Rule):
    def start(self):
        self.offered[:, 0] = False

    def chances(self, seen):
        favourite = 1 + int(2 * self.random())
        return np.where(np.arange(self.actions) == favourite, 0.5, 0.0) + np.eye(self.actions)[0] / 2


@pytest.mark.slow
def test_a_fit_keeps_what_start_did_to_a_parameter():
    Path("capped.py").write_text(CAPPED)
    log = {"animal": ["a"] * 12, "session": [1, 2, 3] * 4, "choice": ["left"] * 12, "reward": [1, 0] * 6}
    log["session"].sort()
    likelihood = likelihood_of(log, {"task": "block_reversal", "folds": 3, "model": {"method": "capped.py"}})
    np.testing.assert_allclose(np.exp(likelihood(np.array([[0.5], [3.0]]))), [[0.5] * 12, [0.9] * 12])


def test_a_parameter_that_the_rule_changes_is_kept(in_plain_python):
    learner = Learner("block_reversal", Annealing).learn(50)
    learner.vary(beta=[1, 3]).learn(50)
    for agent in (learner, load_agent(learner.save("a.npz"), Annealing)):
        assert (agent.rule.rate, agent.rule.beta) == pytest.approx((0.3 * 0.99**100, 3))
    placed = learner.placed_in("block_reversal")
    assert (placed.rule.rate, placed.rule.beta) == (0.3, 3)

    by_session = Learner("two_step", Annealing)
    steps = by_session.simulate(params={"common": [0.8, 0.2], "trials": 5})
    assert by_session.rule.rate == pytest.approx(0.3 * 0.99 ** steps["ends_trial"].sum())
    with pytest.raises(DistmazeError, match=r"`end_trial` sets self\.rate itself"):
        learner.vary(rate=0.5)


def test_start_caps_a_parameter_again_in_each_phase(in_plain_python):
    class Limited(Annealing):
        cap = Parameter(1, 0, 1)

        def start(self):
            super().start()
            self.beta = min(self.beta, 9 * self.cap)

    class Child(Limited):
        def start(self):
            super().start()

    learner = Learner("block_reversal", Child).learn(5)
    capped = learner.placed_in("block_reversal", learner.settings.changed({"tabular.cap": 0.1}))
    assert capped.rule.beta == pytest.approx(0.9)
    assert capped.placed_in("block_reversal", learner.settings).rule.beta == 2
    with pytest.raises(DistmazeError, match=r"`start` sets self\.beta itself"):
        learner.vary(beta=5)


def test_the_logged_chance_is_the_one_acted_on_among_the_rule_s_own_offers(in_plain_python):
    steps = Learner(task_of(TASK), Guessing).simulate(40)
    assert set(steps["action"]) == {"east", "stay"}
    assert (steps["chance"] == 1).all()


def test_a_history_is_saved_with_its_offers_and_cannot_change(in_plain_python):
    learner = Learner("six_arm", "q_learning", history=1, beta=2, step_size=0.5).learn(100)
    loaded = load_agent(learner.save("a.npz"))
    np.testing.assert_array_equal(loaded.simulate(60)["chance"], learner.simulate(60)["chance"])
    with pytest.raises(DistmazeError, match="history sets the rows"):
        learner.placed_in("six_arm", learner.settings.changed({"tabular.history": 2}))


def test_a_name_that_every_rule_has_is_refused():
    with pytest.raises(DistmazeError, match="every rule has a `uses`"):
        type("Clashing", (Rule,), {"uses": Parameter(1)})
    with pytest.raises(DistmazeError, match="every rule has a `after_steps`"):
        Learner("two_step", type("Clashing", (Annealing,), {"start": lambda self: setattr(self, "after_steps", 3)}))


def test_a_control_rule_cannot_replace_the_policy():
    with pytest.raises(DistmazeError, match="cannot redefine `chances`"):
        type("Own", (ControlRule,), {"chances": Annealing.chances})


def test_common_words_are_free_for_a_user_s_rule(in_plain_python):
    class Reinforce(Annealing):
        baseline = Parameter(0.5, 0, 1)

        def start(self):
            self.q, self.start, self.step_values, self.estimated_values = np.zeros((4, self.actions))

    assert Learner("block_reversal", Reinforce, baseline=0.2).learn(20).rule.baseline == 0.2


def test_replay_works_out_where_trials_end(in_plain_python):
    steps = Learner("two_step", "model_free").simulate(60)
    needed = {name: steps[name] for name in ("episode", "observation", "action", "reward", "next_observation", "ended")}
    np.testing.assert_allclose(Learner("two_step", "model_free").replay(needed), steps["chance"])


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("ended", lambda cells: cells.astype(str), "`ended` must be True or False"),
        ("action", lambda cells: np.array(["lefft", *cells[1:]]), "row 0 .* did you mean 'left'"),
        ("reward", lambda cells: cells + np.nan, "not a finite number"),
        ("step", lambda cells: cells[::-1], "sort the rows"),
        ("chamber", lambda cells: cells[:3], "differ in length"),
    ],
)
def test_a_table_that_cannot_be_replayed_is_refused_with_the_cause(in_plain_python, column, change, message):
    steps = Learner("two_step", "model_free").simulate(8)
    with pytest.raises(DistmazeError, match=message):
        Learner("two_step", "model_free").replay(steps | {column: change(steps[column])})


def test_a_wrong_task_parameter_is_blamed_on_the_right_task():
    with pytest.raises(DistmazeError, match="two_step: has no parameter 'comon'"):
        Learner("two_step", "model_free").simulate(params={"comon": [0.1]})
