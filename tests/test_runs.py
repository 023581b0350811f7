import csv
import io
import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_task_files import grid

import distmaze
from distmaze import DistmazeError, train
from distmaze.runs.policy_file import read_policy
from distmaze.storage.folder import claim


def board(folder):
    return EventAccumulator(str(folder), {"scalars": 0}).Reload()


def saved(run):
    with np.load(run.folder / "checkpoint.npz") as arrays:
        return {key: arrays[key].tobytes() for key in arrays if key != "seconds"}


class StopAt(distmaze.Listener):
    def __init__(self, share, number=signal.SIGINT):
        self.share, self.number = share, number

    def progress(self, share, detail):
        if share >= self.share:
            os.kill(os.getpid(), self.number)


def test_what_a_run_leaves(cued_run, cued):
    summary, curve = cued_run.summary, cued_run.curve
    assert summary["steps"] == summary["updates"] * 128 * 20 == curve["steps"][-1] >= 1_000_000
    assert (summary["task"], summary["workers"], summary["optimum"]) == ("cued", 2, pytest.approx(27.223715))
    assert summary["score"] == pytest.approx((summary["reward_per_episode"] - 1.055393) / (27.223715 - 1.055393))
    assert curve["exact_reward"][[0, -1]] == pytest.approx([1.055393, summary["reward_per_episode"]])
    assert np.nanmean(curve["sampled_reward"][-20:]) == pytest.approx(curve["exact_reward"][-20:].mean(), abs=0.2)
    with (cued_run.folder / "policy.csv").open() as file:
        assert next(csv.reader(file)) == ["chamber", "texture", *cued.actions, "value"]
    assert cued.evaluate(read_policy(cued_run.folder / "policy.csv", cued)) == pytest.approx(
        summary["reward_per_episode"]
    )


def test_tensorboard_reads_the_curves_and_pictures(cued_run):
    events = board(cued_run.folder)
    wanted = {
        "reward/exact",
        "reward/sampled",
        "reward/score",
        "loss/policy",
        "loss/value",
        "loss/entropy",
        "exploration/level",
        "server/gradient_norm",
        "server/staleness",
        "speed/steps_per_second",
        "speed/workers",
    }
    assert set(events.Tags()["scalars"]) == wanted
    assert [event.value for event in events.Scalars("reward/exact")] == pytest.approx(cued_run.curve["exact_reward"])
    for tag in ("maze/policy", "maze/value", "maze/place_fields"):
        assert Image.open(io.BytesIO(events.Images(tag)[-1].encoded_image_string)).width > 300


def test_the_stored_config_repeats_the_run_bit_for_bit(cued_run):
    assert saved(train(config=cued_run.folder / "config.toml")) == saved(cued_run)
    assert saved(train(serial=True, seed=1))["weights"] != saved(cued_run)["weights"]


@pytest.mark.parametrize(
    ("config", "settings", "number"),
    [
        ("default", {"run.workers": 5}, signal.SIGINT),
        ("memory", {"learning.t_max": 7}, signal.SIGTERM),
        ("noisy", {"exploration.steps": 50_000}, signal.SIGINT),
    ],
)
def test_a_stopped_and_resumed_run_equals_an_unbroken_one(config, settings, number):
    whole = train("kirth", config, settings, serial=True, steps=90_000)
    with pytest.raises(distmaze.Interrupted, match="--resume part"):
        train("kirth", config, settings, serial=True, steps=60_000, out="part", listener=StopAt(0.4, number))
    assert not distmaze.load_run("part").summary["finished"]
    assert train(resume="part").summary["finished"]
    extended = train(resume="part", steps=90_000)
    assert saved(extended) == saved(whole)
    assert extended.summary["reward_per_episode"] == whole.summary["reward_per_episode"]


def test_curves_go_on_from_the_checkpoint_with_no_overlap():
    train(serial=True, steps=100_000, out="run")
    early = Path("run/checkpoint.npz").read_bytes()
    train(resume="run", steps=300_000)
    Path("run/checkpoint.npz").write_bytes(early)  # as if killed before the next one was written
    with Path("run/curves.csv").open("a") as file:
        file.write("3020")
    run = train(resume="run", workers=3)
    steps = run.curve["steps"]
    assert (np.diff(steps) > 0).all() and steps[0] == 0 and steps[-1] == run.summary["steps"]
    assert [event.step for event in board("run").Scalars("reward/exact")] == steps.tolist()


def test_resuming_a_finished_run_changes_nothing(cued_run):
    shutil.copytree(cued_run.folder, "copy")
    again = train("cued", "default", serial=True, resume="copy")
    assert saved(again) == saved(cued_run)
    for name in ("curves.csv", "policy.csv", "summary.json", "config.toml"):
        assert (again.folder / name).read_text() == (cued_run.folder / name).read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"seed": 4}, "run.seed"),
        ({"task": "kirth"}, "the task"),
        ({"config": "memory"}, "network"),
        ({"settings": {"input.seed": 9}}, "input.seed"),
    ],
)
def test_resume_refuses_to_change_what_is_learned(cued_run, flags, message):
    with pytest.raises(DistmazeError, match=f"--resume cannot change {message}"):
        train(resume=cued_run.folder, **flags)


def test_resume_refuses_a_budget_that_is_spent(cued_run):
    with pytest.raises(DistmazeError, match="steps already"):
        train(resume=cued_run.folder, steps=1000)


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: good[: len(good) // 2], "damaged"),
        (lambda good: good[:9000] + bytes([good[9000] ^ 1]) + good[9001:], "damaged"),
        (lambda good: b"", "damaged"),
        (lambda good: npz(x=np.zeros(3)), "not a distmaze checkpoint"),
        (lambda good: npz(format=np.array([print], object)), "not a distmaze checkpoint"),
        (lambda good: npz(format=99), "newer distmaze"),
        (
            lambda good: (train(serial=True, seed=9, steps=1).folder / "checkpoint.npz").read_bytes(),
            "belongs to another run",
        ),
    ],
)
def test_a_bad_checkpoint_is_refused_and_nothing_is_touched(cued_run, damage, message):
    shutil.copytree(cued_run.folder, "copy")
    Path("copy/checkpoint.npz").write_bytes(damage(Path("copy/checkpoint.npz").read_bytes()))
    Path("copy/checkpoint-copy.npz").write_bytes(b"")
    before = {path: path.read_bytes() for path in Path("copy").glob("*.*")}
    with pytest.raises(DistmazeError, match=f"copy/checkpoint.npz: .*{message}"):
        train(resume="copy")
    assert {path: path.read_bytes() for path in Path("copy").glob("*.*")} == before


def test_no_run_is_overwritten_or_written_twice(cued_run):
    with pytest.raises(DistmazeError, match="holds files already"):
        train(serial=True, out=cued_run.folder)
    with claim(cued_run.folder, "", "", []), pytest.raises(DistmazeError, match="another process"):
        train(resume=cued_run.folder)
    assert len({train(serial=True, steps=1).folder for _ in range(3)}) == 3


def test_an_unwritable_folder_and_an_oversized_worker():
    Path("file").touch()
    with pytest.raises(DistmazeError, match="file/run: cannot write there"):
        train(out="file/run")
    with pytest.raises(DistmazeError, match="past the limit of 4 GiB"):
        train(settings={"learning.environments": 10**6, "learning.t_max": 10**4})
    assert not Path("runs").exists()


class Spoiling(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    steps = 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 1, 1e38 if self.steps > 200 else float(action), False, False, {}


def test_divergence_ends_the_run_with_a_good_checkpoint():
    gym.register("Spoiling-v0", Spoiling, max_episode_steps=10)
    with pytest.raises(DistmazeError, match=r"diverged.*run/checkpoint\.npz"):
        train("gym:Spoiling-v0", settings={"learning": {"environments": 2, "reward_scale": 1}}, serial=True, out="run")
    assert np.isfinite(distmaze.load_run("run").agent.weights).all()


def test_a_gymnasium_run_has_no_exact_figures_and_resumes():
    train(config="cartpole", serial=True, steps=5000, out="run")
    summary = train(resume="run", steps=10_000).summary
    assert summary["optimum"] is summary["score"] is None
    assert summary["reward_interval"][0] < summary["reward_per_episode"] < summary["reward_interval"][1]


def test_a_loaded_task_keeps_its_options():
    run = train(distmaze.load_task("kirth", reveal_memory=True, steps=30), serial=True, steps=1)
    assert (distmaze.load_run(run.folder).task.observations, run.summary["optimum"]) == (84, pytest.approx(6, abs=0.7))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "My policy\n" + text.upper().replace(",", " , "),
        lambda text: text.replace(",", ";").replace(".", ",") + ";;;;\n",
        lambda text: "\n".join([text.split("\n")[0], *reversed(text.split("\n")[1:])]),
    ],
)
def test_policy_files_as_people_save_them(cued_run, cued, edit):
    Path("p.csv").write_bytes(edit((cued_run.folder / "policy.csv").read_text()).encode())
    np.testing.assert_allclose(read_policy(Path("p.csv"), cued), cued_run.agent.policy()[0], atol=1e-7)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[:-1], "has no row for 3 C"),
        (lambda lines: [*lines, lines[1]], "line 23: a second row"),
        (lambda lines: [lines[0], "5,A,1,1,0,0,0,0"], "line 2: the probabilities sum to 2"),
        (lambda lines: [lines[0], "5,A,x"], "line 2: give chamber"),
        (lambda lines: [lines[0].replace("stay", "sty")], "needs one column 'stay'"),
    ],
)
def test_bad_policy_files(cued_run, cued, edit, message):
    Path("p.csv").write_text("\n".join(edit((cued_run.folder / "policy.csv").read_text().splitlines())))
    with pytest.raises(DistmazeError, match=f"p.csv.*{message}"):
        read_policy(Path("p.csv"), cued)


def test_a_large_maze_is_always_scored_at_the_end():
    Path("big.toml").write_text(
        grid(60, '[[rule]]\nwhen = { into = "r2c2" }\nthen = { reward = 1 }').replace("steps = 10", "steps = 400")
    )
    run = train("big.toml", serial=True, steps=200_000)
    exact = run.curve["exact_reward"]
    assert exact[-1] == run.summary["reward_per_episode"]
    assert distmaze.make_report(run).exists()
