"""A resumed study equals a fresh one, whatever happened in between; or it is refused, and nothing is lost."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import distmaze
from distmaze import DistmazeError
from distmaze.agents.running.runner import Check
from distmaze.storage.folder import claim
from distmaze.storage.tables import write_frame

STORED = Path(__file__).with_name("stored")
TASK = """start = { chamber = "box" }
steps = 6
graph = { box = { left = "box", right = "box" } }

[[rule]]
when = { action = "left" }
then = { reward = 3, end_trial = true }

[[rule]]
when = { action = "right" }
then = { reward = 1, end_trial = true }
"""
RULE = """import numpy as np
from distmaze import Parameter, Rule
from lab import share


class Mine(Rule):
    lean = Parameter(0.3, 0, 1)

    def chances(self, seen):
        left = self.lean + share() * 0.3
        return np.array([left, 1 - left])
"""
STUDY = """tasks = "task.toml"
seeds = 2
serial = true
agent = [{ method = "mine.py:Mine" }, { method = "model_free", set.tabular.beta = 0.3 }]
phase = [{ name = "a", episodes = 3 }, { name = "b", episodes = 2, task = "later.toml" }]
"""
FILES = {
    "study.toml": STUDY,
    "task.toml": TASK,
    "later.toml": TASK.replace("steps = 6", "steps = 5"),
    "mine.py": RULE,
    "lab.py": "from leaf import SHARE\n\ndef share():\n    return SHARE\n",
    "leaf.py": "SHARE = 0.3\n",
}
COPIES = {
    "study.toml": "study.toml",
    "task.toml": "task.toml",
    "later.toml": "phase-2.toml",
    "mine.py": "rule-1.py",
    "leaf.py": "rule-1.modules/leaf.py",
}


@pytest.fixture
def uncompiled_rules(monkeypatch):
    """Each version of a rule would take seconds to compile."""
    monkeypatch.setattr("distmaze.agents.running.runner._checked", lambda *_: Check(why_slow="it is being tested"))


def write_inputs(home):
    home.mkdir()
    for name, text in FILES.items():
        (home / name).write_text(text)
    return home / "study.toml"


def edit(path, old="3", new="6"):
    if path.name == "study.toml":
        old, new = "episodes = 3", "episodes = 6"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def outcome(study):
    trials = study.trials
    return [trials[column].tolist() for column in ("animal", "phase", "reward", "path")]


@pytest.mark.parametrize("seed", range(16))
def test_a_resumed_study_equals_a_fresh_one_whatever_was_edited(seed, uncompiled_rules):
    random = np.random.default_rng(seed)
    home, out = Path("home"), Path("out")
    file = write_inputs(home)
    distmaze.run_study(file, out=out)
    journal = out / "members.jsonl"
    kept = [line for line in journal.read_text().split("\n") if random.random() < 0.7 and seed % 4]
    journal.write_text("\n".join(kept))  # as if it had been stopped
    stored = shutil.copytree(out, "stored")

    name = list(COPIES)[seed % len(COPIES)]
    edits_copy, gives_file = random.random(2) < 0.4
    edited = out / COPIES[name] if edits_copy else home / name
    before = edited.read_text()
    edit(edited)
    if gives_file:
        twin = file
    elif edits_copy:
        twin = Path(shutil.copytree(out, "twin"), "study.toml")
    else:  # a rule is code, and its edit must count; for the rest, the folder's copies are the study
        twin = file if name.endswith(".py") else Path(stored, "study.toml")
    try:
        resumed = distmaze.run_study(file if gives_file else None, resume=out, seeds=3)
    except DistmazeError as error:
        assert "--out" in str(error) and journal.read_text() == "\n".join(kept)
        edited.write_text(before)
        shutil.move(home, "moved")
        resumed, twin = distmaze.run_study(resume=out, seeds=3), "moved/study.toml"
    assert outcome(resumed) == outcome(distmaze.run_study(twin, seeds=3))


def test_an_edited_rule_is_refused_and_its_remedy_works(uncompiled_rules):
    file = write_inputs(Path("home"))
    expected = outcome(distmaze.run_study(file, seeds=3))
    distmaze.run_study(file, out="out")
    distmaze.run_study(resume="out")  # the originals are still known after this
    edit(Path("home/leaf.py"))
    with pytest.raises(DistmazeError, match=r"home/leaf\.py: was edited"):
        distmaze.run_study(resume="out", seeds=3)
    assert outcome(distmaze.run_study("out/study.toml", resume="out", seeds=3)) == expected


def test_a_group_with_no_results_takes_the_mended_rule_s_defaults(uncompiled_rules):
    file = write_inputs(Path("home"))
    distmaze.run_study(file, out="out")
    Path("out/members.jsonl").write_text("")
    edit(Path("home/mine.py"), "Parameter(0.3", "Parameter(0.8")
    assert outcome(distmaze.run_study(file, resume="out")) == outcome(distmaze.run_study(file))


@pytest.mark.parametrize("gives_file", [True, False])
def test_format_2_keys_leave_modules_out_yet_an_edit_is_found(gives_file, uncompiled_rules):
    file = write_released_inputs(Path("home"))
    shutil.copytree(STORED / "format2/rule", "out")
    for module in ("lab.py", "leaf.py"):  # which that format did not copy
        shutil.copy(Path("home", module), "out")
    leaf = Path("home/leaf.py" if gives_file else "out/leaf.py")
    given = file if gives_file else None
    edit(leaf, "0.3", "2")
    with pytest.raises(DistmazeError, match=r"leaf\.py: was edited"):
        distmaze.run_study(given, resume="out", seeds=3)
    edit(leaf, "2", "0.3")
    assert outcome(distmaze.run_study(given, resume="out", seeds=3)) == outcome(distmaze.run_study(file, seeds=3))


def write_released_inputs(home):
    """Those of stored/format2/rule."""
    file = write_inputs(home)
    file.write_text(f"format = 2\n{STUDY}".replace("episodes = 2", "episodes = 2, set.tabular.lean = 0.1"))
    return file


@pytest.mark.parametrize("released", [False, True], ids=["digests", "keys alone"])
@pytest.mark.parametrize("copy", ["task.toml", "phase-2.toml"])
def test_an_edited_copy_of_a_task_never_changes_the_trials(copy, released, uncompiled_rules):
    file = write_released_inputs(Path("home"))
    expected = outcome(distmaze.run_study(file, out="fresh" if released else "out"))
    if released:
        shutil.copytree(STORED / "format2/rule", "out")
    opened = distmaze.load_study("out")
    edit(Path("out", copy))
    assert outcome(opened) == expected
    with pytest.raises(DistmazeError, match=f"{copy}.*was edited"):
        distmaze.load_study("out")
    assert outcome(distmaze.run_study(file, resume="out")) == expected


@pytest.mark.parametrize("name", ["format1/study", "format2/study", "format2/experiment", "format2/animals"])
def test_an_edited_task_in_a_released_study_is_refused(name):
    shutil.copytree(STORED / name, "study")
    edit(Path("study/task.toml"), "reward = ", "reward = 5, note.was = ")
    for action in (distmaze.load_study, distmaze.make_report, lambda folder: distmaze.run_study(resume=folder)):
        with pytest.raises(DistmazeError, match=r"task\.toml: was edited"):
            action("study")


@pytest.mark.parametrize("name", ["format1/run", "format2/run"])
def test_an_edited_task_never_rescores_a_run(name):
    shutil.copytree(STORED / name, "run")
    Path("run/summary.json").unlink()
    edit(Path("run/task.toml"), "reward = 1", "reward = 5")
    for part in ("task", "curve"):
        with pytest.raises(DistmazeError, match="edited"):
            getattr(distmaze.load_run("run"), part)


@contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_study_that_runs_out_of_space_goes_on_afterwards():
    design = {"tasks": "block_reversal", "agent": {"method": "model_free"}, "phase": {"name": "a", "steps": 200}}
    expected = outcome(distmaze.run_study(design, seeds=8, serial=True, out="whole"))
    distmaze.run_study(design, seeds=1, serial=True, out="out")
    sizes = {path.name: path.stat().st_size for path in Path("whole").iterdir()}
    finished = [1]
    for size in (100, sizes["steps.bin"] // 2, sizes["steps.bin"] - 10, sizes["trials.csv"] - 10):
        with pytest.raises(DistmazeError, match=r"cannot be written.*--resume"), files_of_at_most(size):
            distmaze.run_study(resume="out", seeds=8)
        finished.append(len(distmaze.load_study("out").results["seed"]))
    assert finished == sorted(finished) and 1 < finished[2] < 8
    assert outcome(distmaze.run_study(resume="out", seeds=8)) == expected


def test_polars_running_out_of_space_is_reported():
    import polars as pl

    with (
        pytest.raises(DistmazeError, match=r"cannot be written.*too large"),
        claim("out", "", "seal") as folder,
        files_of_at_most(100),
        folder.replacing("table.csv") as file,
    ):
        write_frame(file, pl.DataFrame({"number": range(1000)}))
