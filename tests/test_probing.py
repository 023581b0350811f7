from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import PlainNetwork, sigmoid

import distmaze
from distmaze import DistmazeError
from distmaze.report.units import held_out_accuracy


def test_the_step_table(memory_run):
    steps = pd.DataFrame(distmaze.load_run(memory_run.folder).agent.roll_out(30))
    assert len(steps) == 3000 and steps.filter(regex=r"_\d+$").shape[1] == 20 + 10 + 64 + 32
    before, after = steps[steps.step < 99].reset_index(), steps[steps.step > 0].reset_index()
    paid = before.reward == 1
    assert (before.action[paid] == "nosepoke").all() and (after.memory[paid] == before.chamber[paid]).all()
    np.testing.assert_allclose(
        before.td_error, before.reward + memory_run.settings.learning.discount * after.value - before.value
    )
    assert steps.reward.sum() / 30 == pytest.approx(memory_run.summary["reward_per_episode"], abs=0.5)


def test_the_step_table_stops_at_an_ending():
    run = distmaze.train("gym:FrozenLake-v1", serial=True, steps=1)
    steps = pd.DataFrame(run.agent.roll_out(50, activity=False))
    assert steps.groupby("episode").ended.agg(["sum", "last"]).eq(1).all().all()
    np.testing.assert_allclose(steps.td_error[steps.ended], (steps.reward - steps.value)[steps.ended])


def test_silencing_is_a_rate_of_zero(cued_run):
    agent = cued_run.agent
    first, second, last = PlainNetwork(agent.weights.astype(float), 30, [64, 64], 0, 6).layers
    inputs = agent.setup.codes.rates() * ~np.isin(np.arange(30), [0, 3, 21])
    hidden = sigmoid(inputs @ first[0] + first[1]) * (np.arange(64) >= 10)
    top = sigmoid((hidden - 0.5) @ second[0] + second[1]) * (np.arange(64) != 5)
    silenced = agent.silenced(place=[0, 3], hidden1=range(10)).silenced(texture=[1], hidden2=[5, 5])
    values = silenced.policy()[1] * cued_run.settings.learning.reward_scale
    np.testing.assert_allclose(values, ((top - 0.5) @ last[0] + last[1])[:, -1], atol=1e-4)
    np.testing.assert_allclose(pd.DataFrame(silenced.tuning()).filter(like="hidden2"), top, atol=1e-5)
    assert agent.silenced(texture=range(10)).evaluate().reward < 14 < 27 < agent.evaluate().reward
    with pytest.raises(DistmazeError, match="0 to 19"):
        agent.silenced(place=[20])


def test_the_recurrent_units_hold_the_hidden_state(memory_run):
    steps = pd.DataFrame(memory_run.agent.roll_out(100))
    recurrent, inputs = (
        held_out_accuracy(steps.filter(regex=like).to_numpy(), steps.memory.to_numpy(), steps.episode.to_numpy())
        for like in ("recurrent_", "place_|texture_")
    )
    assert recurrent > 0.85 > 0.6 > inputs
    assert memory_run.agent.silenced(recurrent=range(32)).evaluate().reward < 4.2


def test_the_read_out_is_tested_on_other_episodes():
    random = np.random.default_rng(0)
    assert held_out_accuracy(random.normal(size=(400, 190)), random.integers(2, size=400), np.arange(400)) < 0.6


def test_the_interval_covers_the_exact_reward(cued_run):
    """Noise of size 0 forces sampling, on a policy whose reward is known."""
    run = distmaze.train(
        start_from=cued_run,
        settings={"input.noise": "gaussian", "input.noise_sd": 0, "optimiser.rate": 1e-12},
        steps=1,
        serial=True,
    )
    low, high = run.agent.evaluate(20_000).interval
    assert high - low < 0.1 and low - 0.03 < cued_run.summary["reward_per_episode"] < high + 0.03


def test_reversal_starts_from_the_old_habit():
    cued_run = distmaze.train(serial=True, steps=200_000)
    swapped = cued_run.task.text.replace('3, texture = "A"', '3, texture = "B"').replace(
        '5, texture = "B"', '5, texture = "A"'
    )
    Path("swapped.toml").write_text(swapped)
    run = distmaze.train("swapped.toml", start_from=cued_run, seed=5, serial=True, steps=5e6)
    assert run.curve["exact_reward"][0] == pytest.approx(run.task.evaluate(cued_run.agent.policy()[0]))
    assert run.summary["score"] > 0.9
    assert distmaze.load_run(run.folder).agent.evaluate().reward == run.summary["reward_per_episode"]
    with pytest.raises(DistmazeError, match="does not fit"):
        distmaze.train("wtrack", start_from=cued_run, serial=True)


def test_a_network_is_placed_with_settings_and_not_with_a_dict(cued_run):
    with pytest.raises(DistmazeError, match="must be a Settings object"):
        cued_run.agent.placed_in("reversal", {"input.noise": "gaussian"})
