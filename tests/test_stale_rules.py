"""A rule never runs on values, or on modules, that have since changed."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from distmaze import DistmazeError, Learner, Rule
from distmaze.agents.methods import method_named

LEANING = """import numpy as np
from distmaze import Rule
{imports}


class Leaning(Rule):
    def start(self):
        self.left = {left}

    def chances(self, seen):
        return np.array([self.left, 1 - self.left])
"""
LEVELS = np.array([0.5])
GLOBAL = 0.5


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def left_of(method):
    rule = method.family()
    rule.start()
    return rule.left


@pytest.mark.parametrize(
    ("imports", "left", "file", "others"),
    [
        ("import leaf", "leaf.LEFT", "leaf.py", {}),
        ("from middle import LEFT", "LEFT", "leaf.py", {"middle.py": "from leaf import *"}),
        ("import lab.deep.leaf", "lab.deep.leaf.LEFT", "lab/deep/leaf.py", {}),
        ("import lab.leaf as leaf", "leaf.LEFT", "lab/leaf.py", {"lab/__init__.py": ""}),
        ("from lab.deep import leaf", "leaf.LEFT", "lab/leaf.py", {"lab/deep/__init__.py": "from .. import leaf"}),
        ("def late():\n    import leaf\n    return leaf.LEFT", "late()", "leaf.py", {}),
        ("import sys; sys.path.append('far'); import far_leaf", "far_leaf.LEFT", "../far/far_leaf.py", {}),
    ],
)
def test_an_edit_to_an_imported_module_takes_effect(imports, left, file, others, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "path_importer_cache", {})
    files = others | {"mine.py": LEANING.format(imports=imports, left=left)}
    write({f"rules/{name}": text for name, text in files.items()})
    methods = []
    for value in (0.2, 0.7):
        write({f"rules/{file}": f"LEFT = {value}"})
        methods.append(method_named("rules/mine.py"))
    assert [left_of(method) for method in methods] == [0.2, 0.7]
    assert methods[0].fingerprint != methods[1].fingerprint


def test_numba_s_cache_does_not_hide_an_edit():
    cached = "import numba\nfrom leaf import LEFT\n@numba.njit(cache=True)\ndef left():\n    return LEFT"
    write({"mine.py": LEANING.format(imports="import cached", left="cached.left()"), "cached.py": cached})
    for value in (0.2, 0.7):
        write({"leaf.py": f"LEFT = {value}"})
        assert left_of(method_named("mine.py")) == value


def test_a_method_runs_in_a_process_that_has_none_of_its_files():
    write({"mine.py": LEANING.format(imports="import leaf", left="leaf.LEFT"), "leaf.py": "LEFT = 0.2"})
    sent = pickle.dumps(method_named("mine.py"))
    for name in ("mine.py", "leaf.py"):
        Path(name).unlink()
    script = "import pickle, sys; rule = pickle.load(sys.stdin.buffer).family(); rule.start(); print(rule.left)"
    assert subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True).stdout.strip() == b"0.2"


def test_a_module_that_cannot_be_copied_faithfully_is_refused(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write({"live.py": "LEFT = 0.2", "bad.py": "\nLEFT = 1 / 0"})
    cases = {
        "import live": r"LEFT is 0\.2 in the file, but 0\.9 in this session",
        "import importlib; live = importlib.import_module('live')": "write `import live`",
        "import bad": r"bad\.py, line 2: ZeroDivisionError",
    }
    importlib.import_module("live").LEFT = 0.9
    for imports, message in cases.items():
        write({"mine.py": LEANING.format(imports=imports, left="live.LEFT")})
        with pytest.raises(DistmazeError, match=message):
            method_named("mine.py")
    del sys.modules["live"]


def helper():
    return LEVELS[0]


@numba.njit
def compiled_helper():
    return GLOBAL


def test_a_class_follows_all_that_it_reads(monkeypatch):
    closed = 0.5

    class Leaning(Rule):
        attribute = 1

        def chances(self, seen):
            left = closed * helper() * compiled_helper() * self.attribute
            return np.array([left, 1 - left])

    old = Learner("block_reversal", Leaning)

    def check(expected):
        for learner in (old, Learner("block_reversal", Leaning)):
            assert learner.behaviour_policy()[0, 0] == pytest.approx(expected) and learner.is_compiled

    check(0.5**3)
    monkeypatch.setitem(globals(), "GLOBAL", 0.9)
    closed, LEVELS[0], Leaning.attribute = 0.8, 0.7, 0.6
    check(0.9 * 0.8 * 0.7 * 0.6)


def test_each_thing_that_a_class_reads_is_watched(monkeypatch):
    """One change at a time, with no compiling."""
    from distmaze.agents.running.record import state_of_class

    closed, module = 0.5, type(sys)("settings_of_a_notebook")
    module.rate = 0.5

    class Reader(Rule):
        attribute = 0.5

        def chances(self, seen):
            return [closed * GLOBAL * helper() * module.rate for _ in range(2)]

    states = [state_of_class(Reader)]
    for change in (
        lambda: monkeypatch.setitem(globals(), "GLOBAL", 0.1),
        lambda: monkeypatch.setitem(globals(), "LEVELS", np.array([0.2])),
        lambda: LEVELS.fill(0.3),
        lambda: monkeypatch.setitem(globals(), "helper", lambda: 0.4),
        lambda: setattr(module, "rate", 0.1),
        lambda: setattr(Reader, "attribute", 0.1),
    ):
        change()
        states.append(state_of_class(Reader))
    closed = 0.1
    assert len({*states, state_of_class(Reader), state_of_class(Reader)}) == len(states) + 1
