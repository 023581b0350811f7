"""Each path beside its fastest peer."""

from benchmarks.harness import Bench, call, command, judge

JAX = "peers.jax_actor_critic"
SPEED = "steps_per_second"
# The quickest to 95% on both sides, from a grid over environments, rate and step limit.
QUICKEST = {"environments": 8, "rate": 0.02, "step_limit": 3}
OUR_QUICKEST = {"learning.environments": 8, "optimiser.rate": 0.02, "optimiser.step_limit": 3}
ON_RAY = {"workers": 2, "address": "local"}


def throughput(bench: Bench) -> None:
    jax = {f"JAX, {n} environments": call(f"{JAX}.speed", environments=n, steps=3e6) for n in (256, 1024)}
    found = bench.measure(ours=call("ours.train", config="throughput", **ON_RAY), **jax)
    judge("Ray throughput over JAX's best", found["ours"][SPEED] / max(found[name][SPEED] for name in jax), 50)
    judge("its score", found["ours"]["score"], 0.97)


def time_to_95(bench: Bench) -> None:
    found = bench.measure(
        ours=call("ours.train", settings={"run.points": 200}, **ON_RAY),
        SB3=call("peers.stable_baselines.time_to_95"),
        RLlib=call("peers.rllib_ppo.time_to_95"),
    )
    for peer, target in (("SB3", 5), ("RLlib", 25)):
        judge(
            f"Ray, default settings, times faster to 95% than {peer}",
            found[peer]["seconds_to_95"] / found["ours"]["seconds_to_95"],
            target,
        )


def serial(bench: Bench) -> None:
    for n in (1, 16, 64, 1024):
        print(f"  {n} environments")
        ours = call(
            "ours.train", settings={"learning.environments": n}, steps=int(2e6 * n**0.6), workers=1, serial=True
        )
        found = bench.measure(ours=ours, JAX=call(f"{JAX}.speed", environments=n, steps=min(3e6, 3e5 * n)))
        judge(f"serial steps/s over JAX's at {n}", found["ours"][SPEED] / found["JAX"][SPEED], 3)
    found = bench.measure(
        ours=call("ours.serial_time_to_95", steps=32_000, settings=OUR_QUICKEST),
        JAX=call(f"{JAX}.time_to_95", updates=200, **QUICKEST),
    )
    judge("serial, times faster to 95% than JAX", found["JAX"]["seconds_to_95"] / found["ours"]["seconds_to_95"], 3)


def round_trips(bench: Bench) -> None:
    found = bench.measure(
        ours=call("ours.train", config="paper", steps=1e5, **ON_RAY),
        empty=call("peers.bare_ray.round_trips", payload_bytes=4 * 6599, times=10_000),
    )
    judge(
        "paper config's pushes/s over an empty actor's",
        found["ours"]["pushes_per_second"] / found["empty"]["pushes_per_second"],
        0.8,
    )


def commands(bench: Bench) -> None:
    found = bench.measure(
        default=command("launch.a3c --address local"),
        bare_ray=call("peers.bare_ray.start_and_stop"),
        serial=command("launch.a3c --serial"),
        jax_script=call(f"{JAX}.script", environments=128, updates=390),
        help=command("launch.a3c --help"),
        error=command("launch.a3c --set optimiser.rate=-1", expected_code=2),
        first_run=command("launch.a3c --serial", cold=True),
    )
    whole = {name: figures["whole"] for name, figures in found.items()}
    judge("default command over bare Ray", whole["default"] / whole["bare_ray"], at_most=1.25)
    judge("serial command over the JAX script", whole["serial"] / whole["jax_script"], at_most=1)
    judge("seconds for --help or an error", max(whole["help"], whole["error"]), at_most=0.5)
    judge("seconds that a first run compiles", whole["first_run"] - whole["serial"], at_most=15)


def shipped_configs(bench: Bench) -> None:
    for config, task, steps, peer in (
        ("default", "cued", 1e7, {"environments": 128}),
        ("memory", "kirth", 3e6, {"environments": 32, "task": "kirth", "hidden": [64], "memory": 32}),
        ("noisy", "cued", 5e6, {"environments": 128, "noise": 0.1}),
    ):
        job = {"task": task, "config": config, "steps": steps}
        found = bench.measure(
            Ray=call("ours.train", **job, **ON_RAY),
            serial=call("ours.train", **job, serial=True),
            JAX=call(f"{JAX}.speed", steps=1e6, **peer),
        )
        for side in ("Ray", "serial"):
            judge(f"{config}, {side}, steps/s over JAX's at that batch", found[side][SPEED] / found["JAX"][SPEED], 2)


def gymnasium(bench: Bench) -> None:
    found = Bench(3 * bench.repeats).measure(ours=call("ours.cartpole"), SB3=call("peers.stable_baselines.cartpole"))
    judge(
        "time to solve CartPole over SB3's",
        found["ours"]["seconds_to_475"] / found["SB3"]["seconds_to_475"],
        at_most=0.5,
    )
    found = bench.measure(one=call("ours.sleepy", workers=1), sixteen=call("ours.sleepy", workers=16))
    judge("16 workers over one, on a sleeping environment", found["sixteen"][SPEED] / found["one"][SPEED], 14)
    found = bench.measure(
        ours=call("ours.env_step", env_id="distmaze/Cued-v0"), FrozenLake=call("ours.env_step", env_id="FrozenLake-v1")
    )
    judge("environment steps/s over FrozenLake's", found["ours"][SPEED] / found["FrozenLake"][SPEED], 2)


def tabular(bench: Bench) -> None:
    constant = {"steps": 5e7, "epsilon": 0.1, "step_size": 0.2}
    ours = {
        method: call("ours.tabular", method=method, **constant)
        for method in ("q_learning", "sarsa", "expected_sarsa", "general_q", "double_q")
    }
    found = bench.measure(JAX=call("peers.jax_q_learning.speed", steps=2e7), **ours)
    for method in ours:
        judge(f"{method} steps/s over JAX Q-learning's", found[method][SPEED] / found["JAX"][SPEED], 4)
    found = bench.measure(ours=call("ours.short_runs", runs=1000))["ours"]
    judge("1,000 short runs, Ray's time over serial", found["ray_seconds"] / found["serial_seconds"], at_most=0.65)


def cohort(bench: Bench) -> None:
    settings = OUR_QUICKEST | {"optimiser.step_limit": 1}
    found = bench.measure(
        ours=call("ours.cohort", agents=1000, steps=32_000, settings=settings),
        JAX=call(f"{JAX}.cohort", agents=1000, at_once=50, updates=200, **QUICKEST | {"step_limit": 1}),
    )
    judge(
        "agents trained to 95% per second, over JAX's",
        found["ours"]["trained_per_second"] / found["JAX"]["trained_per_second"],
        4,
    )
