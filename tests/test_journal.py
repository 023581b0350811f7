"""A job's key changes with everything that affects its result and with nothing else; and the journal's loop."""

import os
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_resuming import FILES, edit, write_inputs

import distmaze
from distmaze.agents.methods import Method
from distmaze.agents.running.runner import Check
from distmaze.settings import Settings, flatten
from distmaze.storage.folder import claim
from distmaze.storage.journal import Journal, job_key
from distmaze.studies.design import read_design
from distmaze.studies.groups import make_groups
from distmaze.studies.keys import key_of

VALUES = st.recursive(
    st.none() | st.integers(-3, 3) | st.sampled_from([0.5, 1.0, 2.0, "", "1", "a", "null", "table"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "table"]), inner),
    max_leaves=3,
)


@given(VALUES, VALUES)
def test_keys_are_equal_exactly_when_facts_are(one, other):
    assert (job_key(one) == job_key(other)) == (one == other)


def test_a_key_covers_all_of_an_array_and_refuses_what_it_cannot_see_into():
    array = np.zeros(5000)  # whose repr leaves out the middle
    changed = array.copy()
    changed[2500] = 1e-300
    assert len({job_key(one) for one in (array, changed, array.reshape(2, -1), array.astype(np.int64))}) == 4
    assert job_key({"a": np.float64(4), "b": (1,)}) == job_key({"b": [1], "a": 4})
    for opaque in (object(), np.array([object()])):
        with pytest.raises(TypeError):
            job_key(opaque)


FIXED = flatten(Settings().model_dump(exclude={"tabular"})) | {"task.params.delay": None, "tabular.epsilon": None}
NAMES = {"input.code": "one_hot", "input.tuning": "gaussian", "input.noise": "poisson", "network.silence": ["memory"]}
NO_EFFECT = {"task.source", "task.name", "run.seed", "run.serial", "run.start_from"}
OF_A3C = ("input", "network", "learning", "exploration", "optimiser", "run.workers", "run.episodes")
OF_A3C += ("legacy.shaped_critic", "legacy.exploring_share", "legacy.finish_rollout")


def another_value(key):
    fixed = FIXED[key]
    if key in NAMES:
        return NAMES[key]
    if key in ("task.source", "task.name", "run.start_from"):
        return "other"
    if isinstance(fixed, bool):
        return not fixed
    if isinstance(fixed, float):
        return 2.0 if key == "network.timescale" else fixed / 2 or 0.5
    return fixed - 1 if isinstance(fixed, int) and fixed else 1


@pytest.mark.parametrize("method", [None, Method("sarsa")], ids=["a3c", "tabular"])
def test_every_setting_that_an_agent_uses_is_in_its_key(method):
    usual = key_of("text", Settings(), method)
    changing = {key for key in FIXED if key_of("text", Settings().changed({key: another_value(key)}), method) != usual}
    of_other_kind = OF_A3C if method else ("tabular", "legacy.draw_at_limit")
    assert changing == {key for key in FIXED.keys() - NO_EFFECT if not key.startswith(of_other_kind)}


def group_keys(study, changes=None):
    design = read_design(study, changes or {}, None, None, {})
    return [group.key for group in make_groups(design, lambda _: None)]


@pytest.fixture
def study_file(monkeypatch):
    monkeypatch.setattr("distmaze.agents.running.runner._checked", lambda *_: Check(why_slow="it is being tested"))
    return write_inputs(Path("home"))


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("task.toml", "reward = 3", "reward = 4", [True, True]),
        ("later.toml", "steps = 5", "steps = 4", [True, True]),
        ("mine.py", "* 0.3", "* 0.2", [True, False]),
        ("lab.py", "return SHARE", "return SHARE / 2", [True, False]),
        ("leaf.py", "0.3", "0.2", [True, False]),
        ("other.toml", "beta = 0.3", "beta = 0.4", [False, True]),
        ("other.toml", "episodes = 3", "episodes = 4", [True, True]),
        ("other.toml", "episodes = 3", "episodes = 3, steps = 9", [True, True]),
        ("other.toml", "episodes = 3", "episodes = 3, until = { reward = 2, over = 2 }", [True, True]),
        ("other.toml", "episodes = 2", "episodes = 2, learn = false", [True, True]),
        ("other.toml", "episodes = 2", "episodes = 2, set.tabular.lean = 0.1", [True, False]),
        ("other.toml", "episodes = 2", 'episodes = 2, only = "model_free"', [True, False]),
        ("task.toml", "reward = 3", "reward  =  3", [False, False]),
        ("other.toml", 'name = "a"', 'name = "first"', [False, False]),
        ("other.toml", "seeds = 2\nserial = true", 'seeds = 5\nname = "other"', [False, False]),
        ("other.toml", '"model_free",', '"model_free", name = "habit",', [False, False]),
    ],
)
def test_an_edit_changes_the_keys_of_the_groups_that_it_affects(study_file, name, old, new, changed):
    before = group_keys(study_file)
    moved = write_inputs(Path("moved")).with_name("other.toml")
    moved.write_text(FILES["study.toml"])
    edit(moved.with_name(name), old, new)
    assert [one != other for one, other in zip(before, group_keys(moved), strict=True)] == changed


def test_a_prediction_s_key_covers_its_policy():
    agents = [{"name": policy, "method": "td0", "predict": policy} for policy in ("uniform", "optimal")]
    assert len(set(group_keys({"agent": agents}))) == 2


class PlannedError(Exception):
    """Carries the keys of a fit's first jobs out of it, so that none is run."""


def fit_keys(log, config):
    with pytest.raises(PlannedError) as planned:
        distmaze.fit(log, config, serial=True)
    return planned.value.args[0]


def test_a_fit_s_keys_cover_its_log_model_and_search(monkeypatch):
    def stop(jobs, *_, **__):
        raise PlannedError(set(jobs))

    monkeypatch.setattr("distmaze.fitting.api._run_stage", stop)
    choices = ["left", "right", "left", "left"] * 6
    log = pl.DataFrame({"animal": "a", "session": np.repeat([1, 2, 3], 8), "choice": choices, "reward": [1, 0, 0] * 8})
    model = {"method": "choice_kernel", "free": "perseveration"}
    config = {"task": "foraging", "folds": 2, "model": [model]}
    usual = fit_keys(log, config)
    assert len(usual) == 2  # with the model of biases alone, which is always added

    other_logs = [
        log.with_columns(choice=pl.Series(["right", *choices[1:]])),
        log.with_columns(reward=pl.Series([1, 0, 0] * 7 + [1, 0, 1])),
        log.with_columns(session=np.repeat([1, 2, 3], [7, 9, 8])),
        log.head(23),
    ]
    for other in other_logs:
        assert not fit_keys(other, config) & usual
    for change in ({"folds": 3}, {"starts": 4}, {"seed": 1}, {"task": "block_reversal"}):
        assert not fit_keys(log, config | change) & usual, change
    for change in ({"free": "kernel_rate"}, {"set": {"kernel_rate": 0.2}}, {"ranges": {"perseveration": [-1, 3]}}):
        assert len(fit_keys(log, config | {"model": [model | change]}) & usual) == 1, change

    renamed = config | {"description": "other", "recoveries": 9, "model": [model | {"name": "habit"}]}
    assert fit_keys(log.with_columns(weather=pl.lit("dry")), renamed) == usual


def test_a_signal_stops_the_loop_after_saving_and_a_cut_line_loses_only_itself():
    def run_jobs(jobs):
        for job in jobs:
            yield None, None
            if job == 2:
                os.kill(os.getpid(), signal.SIGTERM)
            yield job, job**2

    def entries_of(job, result):
        return [{"key": job_key(job), "square": result}]

    with claim("out", "", "journal") as folder:
        journal, saved = Journal(folder, "journal"), []
        assert journal.run([1, 2, 3], run_jobs, entries_of, saved.extend) == signal.SIGTERM
        assert list(journal.entries()) == saved and [entry["square"] for entry in saved] == [1, 4]
        os.truncate("out/journal", Path("out/journal").stat().st_size - 1)
        assert journal.run([3], run_jobs, entries_of, saved.extend) == 0
        assert [entry["square"] for entry in journal.entries()] == [1, 9]
