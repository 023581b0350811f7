"""A study in TensorBoard, and the estimate of the time left."""

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from test_runs import board

import distmaze
from distmaze.progress import TimeLeft


def test_a_study_s_losses_are_those_of_the_same_run():
    study = distmaze.run_study({"agent": {}, "seeds": 1}, {"run.points": 1}, steps=30_000, serial=True)
    run = distmaze.train(settings={"run.points": 1}, steps=30_000, serial=True)
    ours, theirs = board(study.folder / "tensorboard" / "a3c on cued"), board(run.folder)
    for tag in ("loss/policy", "loss/value", "loss/entropy"):
        assert ours.Scalars(tag)[-1].value == pytest.approx(theirs.Scalars(tag)[-1].value)


def test_an_animal_has_losses_while_it_learns():
    phases = [{"name": "a", "episodes": 10}, {"name": "probe", "episodes": 10, "learn": False}]
    study = distmaze.run_study({"agent": {}, "phase": phases, "seeds": 2}, {"run.points": 4}, serial=True)
    entropy = board(study.folder / "tensorboard" / "a3c on cued").Scalars("loss/entropy")
    assert [point.step for point in entropy] == [500, 1000]
    assert entropy[0].value == pytest.approx(np.log(6), abs=0.1)


def test_a_grid_has_readable_runs_and_hyperparameters():
    agents = [{"name": "../A3C: λ"}, {"name": "..*a3c? Λ"}, {"method": "sarsa"}]
    grid = {"optimiser.rate": [0.001, 0.01], "optimiser.average": [True]}
    study = distmaze.run_study({"agent": agents, "grid": grid, "seeds": 1}, steps=3000, serial=True)
    found = {}
    for folder in (study.folder / "tensorboard").iterdir():
        events = EventAccumulator(str(folder)).Reload()
        (content,) = events.PluginTagToContent("hparams").values()
        values = parse_session_start_info_plugin_data(content).hparams
        found[folder.name] = {key: one.string_value or one.number_value for key, one in values.items()}
        assert {"result/score", "result/steps_to_criterion"} <= set(board(folder).Tags()["scalars"])
    assert len({name.casefold() for name in found}) == 5
    assert found["sarsa on cued"] == {"task": "cued", "agent": "sarsa"}
    assert found["-A3C- λ, rate=0.01, average=True on cued"] == {
        "task": "cued",
        "agent": "../A3C: λ",
        "optimiser.rate": 0.01,
        "optimiser.average": "True",
    }


def estimates(share_at, seconds):
    """For each estimate that is given, its ratio to the time that is truly left."""
    time_left, ratios = TimeLeft(), []
    for now in np.arange(0, seconds, 0.25):
        time_left.note(share_at(now), now)
        if (left := time_left.seconds(now)) is not None:
            ratios.append(left / (seconds - now))
    return np.array(ratios)


def test_a_slow_start_does_not_count_towards_the_time_left():
    ratios = estimates(lambda now: 0 if now < 10 else (now - 9.999) / (77 - 9.999), 77)
    assert len(ratios) > 240 and ratios == pytest.approx(1, abs=0.01)


def test_a_few_quick_members_give_no_estimate():
    assert not len(estimates(lambda now: min(now, 5) * 1e-5, 77))


def test_the_estimate_follows_a_change_of_pace():
    ratios = estimates(lambda now: now / 200 if now < 20 else 0.1 + 0.9 * (now - 20) / 60, 80)
    assert ratios[-100:] == pytest.approx(1, abs=0.01)
