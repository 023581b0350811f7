"""The user's own modules that a rule or a choice model imports: finding them, and running its file on their text.

They are imported under a package name of their own for each version of the text. So an edit takes effect in a
process that has run the rule before, and a Ray worker needs none of the files.
"""

import ast
import builtins
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import invalidate_caches
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from distmaze.documents import read_text
from distmaze.errors import DistmazeError
from distmaze.numba_internals import no_numba_cache

PACKAGE_PREFIX = "own_rule_"
_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])


@dataclass(frozen=True)
class OwnModule:
    """The text of a module. Where it was read from does not affect equality."""

    file: str  # relative to the folder that it is imported from, as in lab/maths.py
    source: str
    path: Path = field(compare=False)

    @property
    def is_package(self) -> bool:
        """Whether it is a package's `__init__.py`."""
        return self.file.endswith("/__init__.py")

    @property
    def name(self) -> str:
        """Its name in an import statement, as in `lab.maths`."""
        return self.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class UnseenImportError(DistmazeError):
    """A rule imports a module of the user's that was not found by reading the rule."""


@cache
def is_users_file(file: str) -> bool:
    """Whether code from this file is neither Python's, nor an installed library's, nor ours."""
    if file.startswith("<frozen"):
        return False
    path = Path(file).resolve()
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not is_installed and not any(map(path.is_relative_to, _NOT_THE_USERS))


def copies_folder(rule: Path) -> Path:
    """Where a stored rule's modules are. It is searched first."""
    return rule.with_suffix(".modules")


def imported_by(rule: Path, source: str) -> tuple[OwnModule, ...]:
    """The user's modules that a rule's file imports, directly or not. None of them is run."""
    invalidate_caches()
    found: dict[str, OwnModule | None] = {}
    waiting = list(_imported_names(source, package=""))
    while waiting:
        name = waiting.pop()
        if name in found:
            continue
        module = _read_module(name, rule)
        found[name] = module
        if module:
            package = name if module.is_package else name.rpartition(".")[0]
            waiting.extend(_imported_names(module.source, package))
    return tuple(sorted(filter(None, found.values()), key=lambda module: module.file))


def _imported_names(source: str, package: str) -> Iterator[str]:
    """Every name that may be a module in the source's import statements, with the packages above it."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # running it will name the line
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names = [".".join(filter(None, [anchor, node.module, alias.name])) for alias in node.names]
        else:
            continue
        for name in names:
            parts = name.split(".")
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _read_module(name: str, rule: Path) -> OwnModule | None:
    stem = name.replace(".", "/")
    home = _home_of(name.partition(".")[0], rule)
    if home is None:
        return None
    for file in (f"{stem}/__init__.py", f"{stem}.py"):
        if (home / file).is_file():
            return OwnModule(file, read_text(home / file), home / file)
    if (home / stem).is_dir():  # a package needs no __init__.py
        return OwnModule(f"{stem}/__init__.py", "", home / stem / "__init__.py")
    return None


def _home_of(top: str, rule: Path) -> Path | None:
    """The folder that a top-level module of the user's is imported from; None for a library."""
    for home in _folders_to_search(top, rule):
        if (home / f"{top}.py").is_file():
            return home
        if (home / top).is_dir() and any((home / top).rglob("*.py")):
            has_machine_code = any(any((home / top).rglob(f"*{suffix}")) for suffix in EXTENSION_SUFFIXES)
            return None if has_machine_code else home
    return None


def _folders_to_search(top: str, rule: Path) -> list[Path]:
    """The stored copies, the rule's own folder, and wherever else Python finds a module of the user's by this name."""
    spec = None
    with suppress(ImportError, ValueError):
        spec = find_spec(top)
    if spec is None:
        return [copies_folder(rule), rule.parent]

    location = None
    if spec.submodule_search_locations:
        location = spec.submodule_search_locations[0]
    elif spec.has_location:
        location = spec.origin
    if location and is_users_file(location):
        return [copies_folder(rule), rule.parent, Path(location).absolute().parent]
    return [copies_folder(rule)]  # a library has the name, and only a stored copy comes before it


def check_unchanged_in_session(module: OwnModule) -> None:
    """Refuse a module whose constants differ between its file and this session: either could be the one meant."""
    live = sys.modules.get(module.name)
    if live is None or Path(getattr(live, "__file__", None) or "").resolve() != module.path.resolve():
        return
    for name, written in _constants(module.source).items():
        held = getattr(live, name, None)
        if not isinstance(held, int | float | str) or held == written:
            continue
        raise DistmazeError(
            f"{module.path}: {name} is {written!r} in the file, but {held!r} in this session. A rule's file takes its "
            f"modules from disk; put the value there and call importlib.reload({module.name}), or make it a Parameter"
        )


def _constants(source: str) -> dict[str, Any]:
    """Names that a module assigns once, to a literal."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return {}
    assigned = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    constants = {}
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and assigned.count(target.id) == 1:
                with suppress(ValueError, TypeError):
                    constants[target.id] = ast.literal_eval(node.value)
    return constants


class Importer:
    """Runs a rule's file as the package `package`, and serves `modules` to its import statements."""

    def __init__(self, package: str, rule: Path, modules: Sequence[OwnModule]) -> None:
        self._package = package
        self._rule = rule
        self._modules = {f"{package}.{module.name}": module for module in modules}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def run(self, source: str, file: str) -> ModuleType:
        """The rule's module. `file` is its name in messages."""
        if self._modules:
            sys.meta_path.insert(0, self)
        module = ModuleType(self._package)
        module.__path__ = []
        module.__package__ = self._package
        sys.modules[self._package] = module
        self._execute(module, source, file)
        return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Tell Python's import system which modules this importer serves."""
        if name not in self._modules:
            return None
        return ModuleSpec(name, self, is_package=self._modules[name].is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the usual empty module."""

    def exec_module(self, module: ModuleType) -> None:
        """Fill a module by running its stored text."""
        own = self._modules[module.__name__]
        module.__file__ = str(own.path)
        self._execute(module, own.source, module.__file__)

    def _execute(self, module: ModuleType, source: str, file: str) -> None:
        vars(module)["__builtins__"] = self._builtins
        with no_numba_cache():
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
        for value in vars(module).values():  # such as one that importlib.import_module gave
            if isinstance(value, ModuleType):
                self._refuse_unseen(value.__name__)

    def _import(self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        carried = f"{self._package}.{name.partition('.')[0]}"
        if level == 0 and carried in self._modules:
            module = builtins.__import__(f"{self._package}.{name}", scope, local, fromlist)
            return module if fromlist else sys.modules[carried]
        if level == 0 and name not in sys.modules:
            self._refuse_unseen(name)
        return builtins.__import__(name, scope, local, fromlist, level)

    def _refuse_unseen(self, name: str) -> None:
        top = name.partition(".")[0]
        if top not in (self._package, "__main__") and _home_of(top, self._rule):
            raise UnseenImportError(
                f"{self._rule}: cannot keep a copy of the module '{name}'; put it beside this file, and write "
                f"`import {name}`"
            )
