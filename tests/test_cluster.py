"""Real `ray start` nodes, on hosts in network namespaces."""

import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hosts import HAS_TOKENS, RAY, Network, can_make_namespaces, curve, latest, summary

import distmaze

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_make_namespaces(), reason="needs the privilege to make network namespaces"),
]


@pytest.fixture
def network():
    with Network() as one:
        yield one


def trains_with(job, workers):
    rows = len(curve("run"))
    job.until(
        lambda: len(curve("run")) > rows and latest("run", "workers") == workers, f"training with {workers} workers"
    )


def learns(job):
    job.until(lambda: latest("run", "exact_reward") >= 26.5, "the task to be learned")


def test_hosts_join_are_cut_off_and_die(network):
    head, second, third = (network.host() for _ in range(3))
    network.start_ray(head, second)
    # The driver's code differs from what the nodes have installed, so it must be shipped.
    shutil.copytree(Path(distmaze.__file__).parent, "edited/distmaze")
    shutil.copytree(distmaze.documents.SHIPPED, "edited/configs")
    with Path("edited/distmaze/errors.py").open("a") as file:
        file.write("# edited\n")
    job = head.launch(
        "a3c --steps 1e10 --set learning.environments=8192 --out run", PYTHONPATH=str(Path("edited").resolve())
    )
    job.says("with 2 workers on the Ray cluster at 10.77.0.1:6379")
    trains_with(job, 2)

    network.start_ray(third)
    job.says("Node 10.77.0.3 joined")
    trains_with(job, 3)

    network.link(third, "down")
    trains_with(job, 3)
    network.link(third, "up")
    job.until(lambda: latest("run", "staleness") > 1.5, "three workers' pushes")

    second.kill()
    job.says("Node 10.77.0.2 left")
    trains_with(job, 2)

    network.link(third, "down")
    job.says("Node 10.77.0.3 left")
    trains_with(job, 1)
    network.link(third, "up")
    third.kill()
    network.start_ray(third)
    trains_with(job, 2)

    learns(job)
    job.interrupt()
    assert summary("run")["reward_per_episode"] >= 26.5
    assert summary("run")["steps_by_host"].keys() == {host.address for host in network.hosts}
    assert sum(summary("run")["steps_by_host"].values()) == summary("run")["steps"]


@pytest.mark.long
def test_work_shares_a_cluster_and_survives_a_host_and_the_head(network):
    head, second, third = (network.host() for _ in range(3))
    network.start_ray(head)
    run = head.launch("a3c --workers 1 --steps 1e10 --out run --address 10.77.0.1:6379")
    # With the head's only CPU taken, the study cannot finish there while the other hosts are still starting up.
    run.until(lambda: head.titled("ray::WorkerHost"), "the run's worker")
    network.start_ray(second, third)
    baselines = head.launch("baselines --methods q_learning,sarsa --seeds 150 --out baselines")
    busy = baselines.until(lambda: [host for host in (second, third) if host.titled("ray::call")], "a task on a host")
    busy[0].kill()
    baselines.ends()

    trains_with(run, 1)
    learns(run)
    next(process for process in head.processes() if process.name() == "gcs_server").kill()
    # This takes up some of the 20 s for which the run waits for its head.
    serial = distmaze.run_baselines(methods="q_learning,sarsa", seeds=150, serial=True).folder
    assert pd.read_csv("baselines/curves.csv").equals(pd.read_csv(serial / "curves.csv"))

    assert "--resume run" in run.ends(2)
    steps = distmaze.load_run("run").read_checkpoint().state.steps
    resumed = distmaze.train(resume="run", serial=True, steps=steps + 100_000)
    assert resumed.summary["reward_per_episode"] >= 26.5 and (np.diff(resumed.curve["steps"]) > 0).all()


def test_work_waits_for_cpus_and_asks_for_them(network):
    head, second = network.host(), network.host()
    network.start_ray(head, cpus=0)
    first = head.launch("a3c --workers 1 --steps 1e10 --out run")
    first.says("Waiting for CPUs: the cluster has 0 free of 0")
    network.start_ray(second)
    trains_with(first, 1)
    later = [head.launch(line) for line in ("a3c --out later", "baselines --methods sarsa --seeds 2")]
    for job in later:
        job.says("Waiting for CPUs: the cluster has 0 free of 1")
    trains_with(first, 1)
    assert latest("later", "steps") == 0
    first.interrupt()
    assert all(job.ends() for job in later) and summary("later")["score"] > 0.97


def test_a_submitted_job_may_have_a_runtime_environment_and_the_cluster_no_tokens(network):
    head = network.host(RAY_AUTH_MODE="disabled")
    network.start_ray(head, dashboard=True)
    Path("helpers").mkdir(), Path("helpers/__init__.py").touch()
    environment = '{"py_modules": ["helpers"], "excludes": ["*.csv"], "env_vars": {"LAB": "1"}}'
    command = ["--", sys.executable, "-m", "launch.a3c", "--out", Path("run").resolve()]
    head.start(
        RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--runtime-env-json", environment, *command
    ).ends()
    assert summary("run")["score"] > 0.97
    if HAS_TOKENS:
        assert "RAY_AUTH_MODE=disabled" in head.launch("a3c", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="").ends(2)


def test_faults_of_the_cluster_are_named(network):
    head = network.host()
    network.start_ray(head)

    def refused(flags="", on=head, **environment):
        shown = on.launch(f"a3c --out run {flags}", **environment).ends(2)
        assert not Path("run").exists()
        return shown

    def site(code):
        folder = Path(f"site{len(list(Path().glob('site*')))}").resolve()
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(code)
        return str(folder)

    assert "no Ray cluster answers at 10.77.0.1:6000" in refused("--address 10.77.0.1:6000")
    if HAS_TOKENS:
        assert all("disagree about tokens" in refused(RAY_AUTH_TOKEN=token) for token in ("0" * 32, ""))
    head.start(sys.executable, "-um", "http.server", "8000").says("Serving")
    assert "check that this is the head's port" in refused("--address 10.77.0.1:8000")
    assert "Version mismatch" in refused(PYTHONPATH=site("import ray; ray.__version__ = '2.0.0'"))
    outsider = network.host()
    outsider.prefix += ["unshare", "--pid", "--fork", "--mount-proc"]  # Ray finds its node among the processes it sees
    assert "ray start --address 10.77.0.1:6379" in refused("--address 10.77.0.1:6379", outsider)

    stale = "import sys, types; sys.modules['distmaze'] = old = types.ModuleType('distmaze'); old.__path__ = ['/old']"
    for code, message in ((stale, "other distmaze code in /old"), ("import sys; sys.modules['numba'] = None", "numba")):
        node = network.host(PYTHONPATH=site(code))
        network.start_ray(node)
        shown = head.launch("a3c --steps 1e10 --workers 2").ends(2)
        assert f"node {node.address}" in shown and message in shown
        node.jobs[0].process.send_signal(signal.SIGTERM)
        node.jobs[0].process.wait()

    head.kill()
    assert "(from the last `ray start`)" in refused()
