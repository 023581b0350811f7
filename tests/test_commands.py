"""The commands, in processes of their own, with an embedded Ray."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hosts import can_make_namespaces, curve, ip, latest, summary, wait_for
from test_choice_models import STAY
from test_own_rules import RULE

import distmaze

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent
ENDLESS = "--steps 1e10"
privileged = pytest.mark.skipif(not can_make_namespaces(), reason="needs the privilege to make namespaces")


def leaves_nothing(machine):
    wait_for(lambda: not machine.processes(), "Ray's processes to end", 30)


def test_task(machine):
    figures = json.loads(subprocess.check_output([sys.executable, "-m", "launch.task", "kirth", "--json"]))
    assert [
        figures[key] for key in ("states", "observations", "optimum", "chance", "best_memoryless")
    ] == pytest.approx([84, 21, 20, 0.8322, 4.2049], abs=5e-5)
    assert "5─4─1─6─7" in machine.start(Path(sys.executable).with_name("distmaze"), "task", "cued").ends()


@pytest.mark.parametrize(
    "line",
    [
        "a3c --set optimiser.rate=-1",
        "a3c --task nope",
        "a3c --steps nan",
        "a3c --out /dev/null/x",
        "a3c --resume .",
        "baselines --methods x",
        "study no.toml",
        "report .",
        "task .",
        "task two_step --set task.params.god=1",
        "fit no.csv --config six_arm",
    ],
)
def test_bad_input_gets_one_line_before_ray_starts(machine, line):
    assert re.fullmatch(r"Error: .*\n", re.sub("Compiling.*\n", "", machine.launch(line).ends(2)))
    assert not (machine.home / "ray").exists() and not Path("runs").exists()


@privileged
def test_the_default_run_learns_on_loopback_and_asks_nothing_outside(machine):
    """The machine has a LAN address but no route out, so a proxy on loopback is the only way to anywhere."""
    ip("-n", machine.name, "link", "add", "lan", "up", "type", "bridge")
    ip("-n", machine.name, "address", "add", "10.77.1.1/24", "dev", "lan")
    (machine.home / "ray_bootstrap_config.yaml").unlink()
    watched = json.loads(
        machine.start(sys.executable, Path(__file__).with_name("watch_network.py"), "launch.a3c", "--out", "run").ends()
    )
    assert watched["requests"] == ["GET http://proxy-check.invalid/ HTTP/1.1"]
    assert watched["listening"] and set(watched["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert re.fullmatch(
        r"Training cued with \d+ workers? on an embedded Ray, into run\nDerived: .*discount=0.9 .*\n",
        re.sub(r"(Compiling|\d+%).*\n", "", watched["stderr"]),
    )
    assert all(text in watched["stdout"] for text in ("27.2237", "→─→─↓─←─←", "--logdir run"))
    assert summary("run")["reward_per_episode"] >= 26.5
    assert not (machine.home / ".ray").exists()
    leaves_nothing(machine)


@pytest.mark.long
def test_two_embedded_runs_leave_each_other_alone(machine):
    long = machine.launch(f"a3c --workers 1 {ENDLESS} --out long")
    long.until(lambda: latest("long", "steps"), "training")
    machine.launch("a3c --config paper --workers 2 --steps 1e5 --out paper").ends()
    assert "another process" in machine.launch("a3c --resume long").ends(2)
    steps = latest("long", "steps")
    long.until(lambda: latest("long", "steps") > steps, "more training")
    assert "lost" not in long.interrupt()
    assert (
        summary("paper")["reward_per_episode"] >= 26.5 and summary("paper")["steps"] == 5 * summary("paper")["updates"]
    )
    leaves_nothing(machine)


@pytest.mark.long
def test_sixteen_actors_learn_and_too_many_are_refused(machine):
    machine.launch("a3c --workers 16 --out run").ends()
    assert (summary("run")["workers"], latest("run", "staleness") > 7) == (16, True)
    assert summary("run")["reward_per_episode"] >= 26.5
    assert "too many" in machine.launch("a3c --workers 10000").ends(2)


def test_kills_of_a_worker_the_server_and_the_driver(machine):
    job = machine.launch(f"a3c --workers 2 {ENDLESS} --out run")

    def goes_on():
        rows = len(curve("run"))
        job.until(lambda: len(curve("run")) > rows and latest("run", "workers") == 2, "more training")

    job.until(lambda: latest("run", "exact_reward") > 26.5, "learning")
    learned_at = len(curve("run")) - 1
    machine.titled("ray::WorkerHost")[0].kill()
    job.says("A worker was lost")
    goes_on()
    machine.titled("ray::ServerHost")[0].kill()
    job.says("The server was lost")
    goes_on()
    goes_on()
    job.process.kill()
    leaves_nothing(machine)
    assert distmaze.load_run("run").agent.evaluate().reward > 20

    steps, job = latest("run", "steps"), machine.launch("a3c --resume run --workers 3")
    job.until(lambda: latest("run", "steps") > steps and latest("run", "workers") == 3, "the resumed run")
    job.interrupt(signal.SIGTERM)
    rows = pd.DataFrame(curve("run"))
    assert (np.diff(rows.steps) > 0).all() and (rows.exact_reward[learned_at:] > 20).all()
    assert (summary("run")["steps"], summary("run")["workers"]) == (rows.steps.iloc[-1], 3)
    leaves_nothing(machine)


def test_a_push_sent_again_is_applied_once(cued_run):
    from distmaze.a3c.reports import Schedule
    from distmaze.cluster.roles import PUSH_HEADER, ServerRole

    start = cued_run.read_checkpoint()
    server = ServerRole(cued_run.settings, Schedule(10**9, 1), start, 1)
    server.enrol(0, "host")
    message = np.full(7, 7.0).tobytes() + np.ones_like(start.state.weights).tobytes()
    first, again, following = (server.push(PUSH_HEADER.pack(0, number, 0.0) + message) for number in (1, 1, 2))
    assert first == again != following
    assert server.report(0, 1).state.steps == start.state.steps + 14


def test_ray_gives_the_serial_numbers_through_kills_and_on_one_cpu(machine):
    Path("s.toml").write_text(
        'seeds = 40\n[[agent]]\nmethod = "sarsa_lambda"\n[[agent]]\n[[agent]]\nconfig = "memory"\n'
        'steps = 40000\n[[agent]]\nmethod = "own.py"\nsteps = 20000'
    )
    Path("own.py").write_text(RULE)
    job = machine.launch("study s.toml --out killed")

    def finished():
        path = Path("killed/members.jsonl")
        return path.read_text().count("\n") if path.exists() else 0

    job.until(finished, "a member")
    job.until(lambda: machine.titled("ray::call"), "a task")[0].kill()
    done = finished()
    job.until(lambda: finished() > done + 10, "more members")
    job.process.kill()
    leaves_nothing(machine)
    done = finished()
    one_cpu = ["taskset", "-c", min(os.sched_getaffinity(0))] if sys.platform == "linux" else []
    assert (
        f"Running {160 - done} of 160"
        in machine.start(*one_cpu, sys.executable, "-m", "launch.study", "--resume", "killed").ends()
    )
    distmaze.run_study("s.toml", serial=True, out="serial")
    on_ray, serial = (
        pd.read_csv(f"{name}/results.csv", dtype=str).drop(columns="seconds") for name in ("killed", "serial")
    )
    assert on_ray.equals(serial) and Path("killed/report/index.html").exists()


def test_a_failed_member_is_named_and_the_exit_code_says_so(machine):
    shown = machine.launch(
        "baselines --methods sarsa,mc_off_policy --seeds 2 --set tabular.step_size=3 --serial --out b"
    ).ends(1)
    assert "Failed: sarsa on cued, seed 0, 1: sarsa diverged" in shown


ENVIRONMENT = """import time, gymnasium as gym
class Slow(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        time.sleep(0.002)
        return 0, float(action), False, False, {}
gym.register("Slow-v0", lambda: gym.wrappers.TransformReward(Slow(), lambda paid: 2 * paid), max_episode_steps=5)
"""


def test_workers_share_the_batch_of_an_environment_in_the_current_folder(machine):
    Path("lab").mkdir(), Path("lab/slow.py").write_text(ENVIRONMENT)
    flags = (
        "a3c --task gym:slow:Slow-v0 --workers 5 --steps 2e4 --set run.episodes=10 --set learning.t_max=5 --out ../run"
    )
    machine.start(Path(sys.executable).with_name("distmaze"), *flags.split(), cwd="lab").ends()
    found = summary("run")
    assert found["reward_per_episode"] > 9 and found["steps"] / found["pushes"] < 32 * 5 / 4


def test_a_fit_on_ray_is_the_serial_fit(machine):
    design = {"tasks": "two_step", "agent": {"method": "model_free"}, "phase": {"name": "a", "episodes": 5}, "seeds": 3}
    log = distmaze.run_study(design, serial=True, out="study").folder / "trials.csv"
    Path("stay.py").write_text(STAY)
    models = "model_free,model_based,win_stay_lose_shift,choice_kernel,recurrent,stay.py"
    shown = machine.launch(f"fit {log} --models {models} --out fit").ends()
    assert "model_free predicts held-out choices best" in shown
    serial = distmaze.fit(log, models=models, serial=True).folder
    for name in ("fits.csv", "behaviour.csv"):
        assert pd.read_csv(f"fit/{name}").equals(pd.read_csv(serial / name))


def test_a_member_that_ray_kills_for_memory_is_named(machine):
    script = """
import time, ray, distmaze
from distmaze.cluster.connect import connect
from distmaze.cluster.fan_out import fan_out
limits = {"memory_usage_threshold": 0.0001, "min_memory_free_bytes": -1, "memory_monitor_refresh_ms": 100}
ray.init(num_cpus=1, include_dashboard=False, _system_config=limits)
with connect(None) as session:
    print([result for job, result in fan_out(session, [lambda: time.sleep(100)]) if job])
"""
    assert "Ray killed it for lack of memory" in machine.start(sys.executable, "-c", script).ends()


def test_an_embedded_ray_that_cannot_be_kept_quiet_is_refused(machine):
    script = "import ray, launch.__main__ as m; del ray._private.node.Node.start_api_server; m.main()"
    assert "cannot be kept from making outbound requests" in machine.start(sys.executable, "-c", script, "a3c").ends(2)


def test_the_version_and_a_rule_with_no_compiling(machine):
    assert machine.launch("fit --version").ends() == f"distmaze {distmaze.__version__}\n"
    Path("own.py").write_text(RULE)
    line = (
        "baselines --methods own.py,sarsa --seeds 1 --steps 300 --serial --set task.steps=10 --set run.points=1 --out"
    )
    assert "Warning" not in machine.launch(f"{line} plain", NUMBA_DISABLE_JIT="1").ends()
    machine.launch(f"{line} compiled").ends()
    plain, compiled = (pd.read_csv(f"{name}/results.csv").behaviour_reward for name in ("plain", "compiled"))
    np.testing.assert_allclose(plain, compiled)


def test_an_open_ray_session_is_left_alone(machine):
    script = """
import ray, signal, distmaze
ray.init(num_cpus=1, include_dashboard=False)
kept, handler = ray.put(7), signal.getsignal(signal.SIGTERM)
assert distmaze.train("kirth", "memory").summary["score"] > 0.9
assert distmaze.run_baselines(methods="sarsa", seeds=2).ranking["score"] > 0.99
assert ray.get(kept) == 7 and signal.getsignal(signal.SIGTERM) == handler
print("still open")
"""
    assert "still open" in machine.start(sys.executable, "-c", script).ends()


@privileged
def test_a_full_disk_loses_no_run(machine):
    Path("disk").mkdir()
    launch = f"{sys.executable} -m launch.a3c --serial"
    script = f"""mount -t tmpfs -o size=2m none disk
{launch} --steps 1e10 --out disk/run & until [ -e disk/run/curves.csv ]; do sleep 0.1; done
until [ $(wc -l < disk/run/curves.csv) -gt 2 ]; do sleep 0.1; done
cat /dev/zero > disk/filler 2> /dev/null; wait $!; echo "code $?"
rm disk/filler; cp -r disk/run run"""
    shown = machine.start("unshare", "--mount", "bash", "-c", script).ends()
    assert "No space left on device" in shown and "code 2" in shown
    steps = distmaze.load_run("run").read_checkpoint().state.steps
    assert (np.diff(distmaze.train(resume="run", steps=steps + 10**6).curve["steps"]) > 0).all()


@privileged
@pytest.mark.parametrize("command", ["a3c --steps 1e4", "baselines --methods sarsa --seeds 1 --steps 100"])
def test_a_disk_that_is_full_at_the_start_leaves_nothing_in_the_way(machine, command):
    Path("disk").mkdir()
    launch = f"{sys.executable} -m launch.{command} --serial --out disk/work"
    script = f"""mount -t tmpfs -o size=2m none disk; head -c 8000 /dev/zero > disk/spare
cat /dev/zero > disk/filler 2> /dev/null; rm disk/spare; {launch}; echo "code $?"; rm disk/filler; {launch}"""
    shown = machine.start("unshare", "--mount", "bash", "-c", script).ends()
    assert "No space left on device" in shown and "code 2" in shown and "--resume" not in shown.split("code 2")[0]


@pytest.mark.parametrize("page", ["tutorial.md", "python.md", "agents.md", "fitting.md", "choice_models.md"])
def test_the_manual_s_examples_run(machine, page):
    """Each block as written: a file, shell commands, or Python that goes on from the block before."""
    python = ""
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S):
        if kind in ("toml", "py") and text.startswith("# "):
            Path(text.split()[1]).write_text(text)
        elif kind == "sh":
            machine.start("bash", "-ec", text, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}").ends()
        elif kind == "python":
            python += text
    assert "done" in machine.start(sys.executable, "-c", f"{python}\nprint('done')").ends()
