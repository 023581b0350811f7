"""Finding a class by its name in the package, or in a user's file. It serves rules and choice models alike."""

import hashlib
import pkgutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from distmaze.agents import own_modules
from distmaze.agents.own_modules import PACKAGE_PREFIX, Importer, OwnModule, UnseenImportError
from distmaze.agents.parameters import Parameter
from distmaze.agents.rule import Rule
from distmaze.documents import read_text
from distmaze.errors import DistmazeError, suggest
from distmaze.settings import rule_file


def named_classes[Base](package: str, base: type[Base]) -> dict[str, type[Base]]:
    """Every subclass of `base` in a package's modules that gives itself a `name`, by that name."""
    found = {}
    for listed in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{listed.name}")
        for value in vars(module).values():
            if isinstance(value, type) and issubclass(value, base) and "name" in vars(value):
                found[vars(value)["name"]] = value
    return found


@cache
def shipped() -> dict[str, type[Rule]]:
    """Every rule in `rules/` that has a name, so a new agent takes a new file and nothing else."""
    return named_classes("distmaze.agents.rules", Rule)


def standard_name(typed: str) -> str:
    """A shipped method's name as the package spells it: `Q-Learning` is `q_learning`."""
    return typed.strip().lower().replace("-", "_")


@dataclass(frozen=True)
class Method:
    """A rule or a choice model, in a form that can be stored and sent to another machine.

    A shipped one is only its name. A user's is its file's text, with that of the user's modules that it imports.
    """

    name: str
    source: str = ""
    modules: tuple[OwnModule, ...] = ()
    path: Path | None = field(default=None, compare=False)  # where a user's file was read

    @property
    def file(self) -> str:
        """The user's file as it was typed; empty for a shipped method."""
        return rule_file(self.name) or ""

    @property
    def family(self) -> type[Rule]:
        """A rule's class. For a user's rule, this runs the file."""
        return _own_rule(self) if self.file else shipped()[self.name]

    @property
    def without_file(self) -> str:
        """A shipped method's name, or the `:CLASS` after a user's file."""
        return self.name.removeprefix(self.file)

    @property
    def facts(self) -> list[str]:
        """All that it does depends on: its name, its text, and then each module's file and text."""
        facts = [self.without_file, self.source.strip()]
        for module in self.modules:
            facts += [module.file, module.source.strip()]
        return facts

    @property
    def fingerprint(self) -> str:
        """For the keys of jobs. It changes with any edit, and not when the files are moved."""
        return hashlib.sha256(repr(self.facts).encode()).hexdigest()

    def own_class(self, *bases: type) -> type:
        """Run the user's file, and give the class that is named after it, or else its only subclass of `bases`."""
        module = _run(self)
        defined = {}
        for name, value in vars(module).items():
            if isinstance(value, type) and issubclass(value, bases) and value.__module__ == module.__name__:
                defined[name] = value

        wanted = self.without_file.lstrip(":")
        if not wanted and len(defined) == 1:
            (wanted,) = defined
        if wanted in defined:
            return defined[wanted]

        kinds = " or ".join(f"distmaze.{base.__name__}" for base in bases)
        if isinstance(vars(module).get(wanted), type):
            remedy = f"{wanted} is another kind of class, and a ChoiceModel can be given only to a fit"
        elif defined:
            remedy = f"write {self.file}:CLASS; {suggest(wanted, defined)}"
        else:
            remedy = f"write `class MyAgent(distmaze.{bases[0].__name__}):`"
        raise DistmazeError(f"{self.file}: has no subclass of {kinds} named '{wanted}'; {remedy}")


def method_named(typed: str, predicts: bool | None = None, base: Path = Path()) -> Method:
    """A shipped rule, or the rule `FILE.py:CLASS` as it now is on disk, relative to `base`.

    `predicts` says whether a prediction method or a control method is needed; None takes either.
    """
    if not isinstance(typed, str):
        raise DistmazeError(f"a method is a name, FILE.py:CLASS or a subclass of Rule, not {typed!r:.60}")
    method = read_method(typed, base) if rule_file(typed) else _shipped_method(typed, predicts)
    if predicts not in (None, method.family.predicts):
        remedy = "a control method; leave out --predict" if predicts else "a prediction method; add --predict"
        raise DistmazeError(f"'{typed}' is {remedy}")
    return method


def _shipped_method(typed: str, predicts: bool | None) -> Method:
    name = standard_name(typed)
    if name == "a3c":
        raise DistmazeError("A3C is not a tabular method; in a study, leave `method` out to get it")
    if name not in shipped():
        suitable = [known for known, rule in shipped().items() if predicts in (None, rule.predicts)]
        raise DistmazeError(f"no method is named '{typed}'; {suggest(name, suitable)}")
    return Method(name)


def read_method(typed: str, base: Path = Path()) -> Method:
    """Read and run the user's `FILE.py:CLASS`, relative to `base`, whatever kind of class it holds."""
    path = (base / Path(rule_file(typed) or "").expanduser()).absolute()
    source = read_text(path)
    method = Method(typed.strip(), source, own_modules.imported_by(path, source), path)
    while True:  # running it may add to sys.path, and so bring more modules into view
        with suppress(UnseenImportError):
            _run(method)
        modules = own_modules.imported_by(path, source)
        if modules == method.modules:
            break
        method = replace(method, modules=modules)
    for module in method.modules:
        own_modules.check_unchanged_in_session(module)
    return method


@cache
def _run(method: Method) -> ModuleType:
    """The module that a user's file makes. Each version of its text is run once in a process."""
    package = f"{PACKAGE_PREFIX}{abs(hash(method))}"
    importer = Importer(package, method.path or Path(method.file), method.modules)
    with blaming(method.file):
        return importer.run(method.source, method.file)


@cache
def _own_rule(method: Method) -> type[Rule]:
    rule: type[Rule] = method.own_class(Rule)
    with blaming(method.file):
        for key, one in rule.parameters().items():
            if not (one.optional or one.low <= one.default <= one.high):
                raise ValueError(f"{key} is outside its range; write {Parameter.__name__}(default, low, high)")
    rule.__file__ = method.file  # type: ignore[attr-defined]
    return rule


@contextmanager
def blaming(file: str) -> Iterator[None]:
    """Report whatever a user's code raises at the last of its lines that ran."""
    try:
        yield
    except DistmazeError:
        raise
    except (Exception, SystemExit) as error:
        place = file
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == file or frame.f_globals.get("__name__", "").startswith(PACKAGE_PREFIX):
                place = f"{frame.f_code.co_filename}, line {line}"
        cause = str(error)
        if isinstance(error, SyntaxError) and error.lineno:
            place, cause = f"{error.filename}, line {error.lineno}", error.msg
        raise DistmazeError(f"{place}: {type(error).__name__}: {cause}") from error
