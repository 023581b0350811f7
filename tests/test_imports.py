"""The shape of the imports: no cycles, and no slow library where it is not needed."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def imported_modules(source, package, modules):
    """Those of `modules` that the source imports anywhere: in functions, for type checking, or by `import_module`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                parent = resolve_name("." * level + (module or ""), package)
                for alias in names:
                    child = f"{parent}.{alias.name}"
                    yield child if child in modules else parent
            case ast.Call(
                func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=name), *_],
            ) if name != "distmaze":  # a cluster's node imports that only to see which version it has
                yield name


def find_cycle(root, packages):
    paths = {}
    for package in packages:
        for path in (root / package).rglob("*.py"):
            name = ".".join(path.relative_to(root).with_suffix("").parts)
            paths[name.removesuffix(".__init__")] = path
    imports = {}
    for name, path in paths.items():
        package = ".".join(path.parent.relative_to(root).parts)
        imports[name] = set(imported_modules(path.read_text(encoding="utf-8"), package, paths)) & paths.keys()
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other():
    assert find_cycle(ROOT, ["distmaze", "launch"]) is None


@pytest.mark.parametrize(
    "hidden",
    [
        "def f():\n    import lab.a",
        "if TYPE_CHECKING:\n    from lab.a import A",
        "def f():\n    from . import a",
        "def f():\n    return import_module('lab.a')",
    ],
)
def test_a_hidden_cycle_is_found(tmp_path, hidden):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/a.py").write_text("from lab import b")
    (tmp_path / "lab/b.py").write_text(hidden)
    assert set(find_cycle(tmp_path, ["lab"])) == {"lab.a", "lab.b"}


def test_slow_libraries_are_imported_only_where_they_are_needed():
    script = """
import sys
def assert_absent(*libraries):
    assert not sys.modules.keys() & libraries, sys.modules.keys() & libraries
import launch.__main__  # all that --help needs
assert_absent("numba", "polars", "matplotlib", "ray")
import distmaze.studies.member  # all that a study's worker needs
assert_absent("polars", "matplotlib", "ray")
import distmaze.runs.api, launch._show_run  # all that a serial run needs
assert_absent("matplotlib", "ray")
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
