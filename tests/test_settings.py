import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distmaze import DistmazeError
from distmaze.agents.methods import shipped
from distmaze.documents import shipped_names
from distmaze.settings import Settings, flatten, load_settings, parse_assignments, resolve_settings

KEYS = [*flatten(Settings().model_dump()), "task.params.name"]


def changed(*assignments):
    return Settings().changed(parse_assignments(assignments), "--set")


@pytest.mark.parametrize("name", shipped_names("agents"))
def test_shipped_configs_load(name):
    assert bool(load_settings(name).given) == (name != "default")


def test_values_as_typed_in_a_shell():
    settings = changed(
        "Input.Noise=Poisson",
        "run.steps=2e6",
        "task.reveal_memory=True",
        "network.hidden=[8, 9]",
        "optimiser.rate=.5",
        "tabular.step_size=1/k",
    )
    assert (settings.input.noise, settings.run.steps, settings.task.reveal_memory) == ("poisson", 2_000_000, True)
    assert (settings.network.hidden, settings.optimiser.rate, settings.tabular["step_size"]) == ([8, 9], 0.5, "1/k")


def test_numpy_values_and_nested_tables():
    settings = Settings().changed({"network": {"hidden": (3, 4), "memory": np.int64(5)}})
    assert (settings.network.hidden, settings.network.memory) == ([3, 4], 5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("optimiser.rate=-1", "optimiser.rate: should be greater than 0"),
        ("optimiser.rate=nan", "optimiser.rate: should be a finite number"),
        ("optimizer.rate=1", "did you mean 'optimiser'"),
        ("learning.tmax=1", "did you mean 't_max'"),
        ("t_max=1", "needs a section, as in learning.t_max"),
        ("learning.t_max", "write section.key=value"),
        ("learning.t_max=true", "learning.t_max: should be a valid integer"),
        ("tabular.step_size=[1]", "tabular.step_size: should be a finite number or a name"),
        ("run.format=99", "newer distmaze"),
    ],
)
def test_faults(assignment, message):
    with pytest.raises(DistmazeError, match=message):
        changed(assignment)


def test_flags_beat_set_which_beats_the_config():
    Path("c.toml").write_bytes(b"\xef\xbb\xbf[Run]\r\n  Seed = 1\r\n\r\nsteps = 1\r\npoints = 1\r\n")
    run = resolve_settings("c.toml", None, {"run.seed": 2, "run.steps": 2}, {"seed": 3}).run
    assert (run.seed, run.steps, run.points) == (3, 2, 1)


def test_a_config_s_task_file_is_beside_it():
    Path("lab").mkdir()
    Path("lab/c.toml").write_text('task.source = "t.toml"')
    assert Path(load_settings("lab/c.toml").task.source) == Path("lab/t.toml")


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parent.parent / "docs" / "settings.md").read_text()
    listed = set(re.findall(r"^\| `(\w+\.[\w.]+)`", manual.lower(), re.M))
    of_classic_methods = {
        f"tabular.{name}"
        for family in shipped().values()
        for name, parameter in family.parameters().items()
        if family.baseline and not parameter.optional
    }
    assert listed == {*KEYS, *of_classic_methods}


@given(
    st.sampled_from([*KEYS, "tabular.step_size"]) | st.text(max_size=9),
    st.text(max_size=9) | st.floats().map(str) | st.integers().map(str),
)
def test_any_assignment_gives_settings_or_a_message(key, value):
    try:
        settings = changed(f"{key}={value}")
    except DistmazeError as error:
        assert str(error).startswith("--set")
    else:
        assert Settings().changed(settings.as_table()).as_table() == settings.as_table()
