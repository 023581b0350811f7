"""Running a loop on a rule. A user's rule is compiled only if that gives what plain Python gives."""

import inspect
import re
import warnings
from collections.abc import Callable, Hashable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from distmaze.agents.methods import blaming
from distmaze.agents.rule import Rule
from distmaze.agents.running import loops
from distmaze.agents.running.record import Record, is_own, state_of_class
from distmaze.errors import DistmazeError
from distmaze.jit import bind, uncached_kernel

_CHECKED_STEPS = 600


class Check(NamedTuple):
    """What a short run of a user's rule has shown."""

    fractions: tuple[str, ...] = ()  # attributes that start as whole numbers, and later hold fractions
    why_slow: str = ""  # why it cannot be compiled; empty if it can


_CHECKS: dict[tuple[Any, ...], Check] = {}


class Runner:
    """Runs the loops of loops.py on one rule, compiled if possible.

    Attributes:
        why_slow: Empty, unless the rule has to run as plain Python.
    """

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._is_own = is_own(type(rule))
        self._prepare()

    @property
    def is_compiled(self) -> bool:
        """Whether the loops run as machine code."""
        return self._record is not None

    def _prepare(self) -> None:
        check = Check()
        if self._is_own:
            self._class_state = state_of_class(type(self._rule))
            check = _checked(self._rule, self._class_state)
        _make_fractions(self._rule, check.fractions)
        self.why_slow = check.why_slow
        can_compile = not (check.why_slow or numba.config.DISABLE_JIT)
        self._record = Record(self._rule) if can_compile else None
        self._bound: dict[Any, Callable[..., None]] = {}

    def run(self, loop: Any, *arguments: Any) -> None:
        """Call `loop(rule, *arguments)`. The arguments must have the same types in each call of a loop."""
        if self._is_own and self.is_compiled and state_of_class(type(self._rule)) != self._class_state:
            self._prepare()
        if not self.is_compiled:
            _run_in_python(loop, self._rule, *arguments)
        elif self._is_own:
            self._run_own(loop, arguments)
        else:
            self._run_compiled(loop, arguments)

    def _run_compiled(self, loop: Any, arguments: tuple[Any, ...]) -> None:
        assert self._record
        if loop not in self._bound:
            self._bound[loop] = bind(uncached_kernel(loop) if self._is_own else loop, self._record.handle)
        with self._record:
            self._bound[loop](*arguments)

    def _run_own(self, loop: Any, arguments: tuple[Any, ...]) -> None:
        """Compiled code cannot name the line at fault, so after an error Python goes over the same ground."""
        counters = [self._rule.acting_stream, self._rule.learning_stream, *_counters_in(arguments)]
        rule_before, counters_before = deepcopy((_own_state(self._rule), counters))
        try:
            self._run_compiled(loop, arguments)
            return
        except Exception as error:
            self.why_slow = f"compiled, it stopped with: {error}"
            vars(self._rule).update(rule_before)
            for counter, before in zip(counters, counters_before, strict=True):
                counter[...] = before
            self._record = None
        _run_in_python(loop, self._rule, *arguments)


def _own_state(rule: Rule) -> dict[str, Any]:
    """All but the task, which does not change, and the random streams, which the learner holds too."""
    left_out = ("task_view", "acting_stream", "learning_stream")
    return {name: value for name, value in vars(rule).items() if name not in left_out}


def _counters_in(arguments: tuple[Any, ...]) -> list[np.ndarray]:
    """The arguments that a loop advances, and does not simply overwrite."""
    counters = []
    for argument in arguments:
        if isinstance(argument, loops.Schedule):
            counters.append(argument.trials)
        elif isinstance(argument, np.ndarray) and argument.dtype in (loops.TOTALS, np.uint64):  # or a random stream
            counters.append(argument)
    return counters


def file_of(family: type[Rule]) -> str:
    """The file in which a rule is written, for messages."""
    return getattr(family, "__file__", None) or inspect.getfile(family.learn)


def _run_in_python(loop: Any, rule: Rule, *arguments: Any) -> None:
    with blaming(file_of(type(rule))), np.errstate(all="ignore"):
        getattr(loop, "py_func", loop)(rule, *arguments)


def _make_fractions(rule: Rule, names: tuple[str, ...]) -> None:
    """Compiled code cannot change an attribute's type, so these are floats from the start."""
    for name in names:
        value = getattr(rule, name)
        setattr(rule, name, value.astype(float) if isinstance(value, np.ndarray) else float(value))


def _checked(rule: Rule, class_state: Hashable) -> Check:
    if numba.config.DISABLE_JIT:
        return Check()
    key = (type(rule), class_state, rule.observations, rule.actions)
    if key not in _CHECKS:
        _CHECKS[key] = _check(rule)
    return _CHECKS[key]


def _check(rule: Rule) -> Check:
    """Run copies of a user's rule for a few episodes: twice as plain Python, and once compiled."""
    file = file_of(type(rule))
    _check_signatures(rule, file)
    used = deepcopy(rule)
    expected = _short_run(rule, partial(_run_in_python, loops.simulate, used))
    again = _short_run(rule, partial(_run_in_python, loops.simulate, deepcopy(rule)))
    if (again != expected).any():
        raise DistmazeError(
            f"{file}: two runs from one seed differ; draw with self.random(), and keep what it learns in attributes"
        )

    fractions = tuple(name for name in vars(used) if _became_a_fraction(getattr(rule, name, None), getattr(used, name)))
    compiled = deepcopy(rule)
    _make_fractions(compiled, fractions)
    try:
        with warnings.catch_warnings(action="ignore"):
            record = Record(compiled)
            with record:
                found = _short_run(rule, partial(uncached_kernel(loops.simulate), record.handle))
    except Exception as error:  # numba refuses in many ways
        return Check(fractions, _line_that_failed(str(error), file))
    if not np.allclose(found, expected, rtol=0, atol=1e-9):
        return Check(fractions, "compiled, it chooses differently")
    return Check(fractions)


def _check_signatures(rule: Rule, file: str) -> None:
    for name in ("chances", "learn", "worth", "end_trial", "end_episode"):
        arguments = list(inspect.signature(getattr(Rule, name)).parameters)
        try:
            inspect.signature(getattr(rule, name)).bind(*arguments[1:])
        except TypeError:
            raise DistmazeError(f"{file}: write the method as `def {name}({', '.join(arguments)}):`") from None


def _short_run(rule: Rule, simulate: Callable[..., None]) -> np.ndarray:
    """[2, steps] the outcome of each step, and the probability of its action."""
    model = rule.task_view.model
    model = model._replace(steps=min(model.steps, _CHECKED_STEPS // 3))
    stream = np.ones(1, np.uint64)
    totals = np.zeros((), loops.TOTALS)
    log = np.zeros(_CHECKED_STEPS, loops.LOG)
    drift = np.zeros(len(model.drift))
    simulate(model, loops.no_schedule(), stream, totals, drift, log, _CHECKED_STEPS, _CHECKED_STEPS, _CHECKED_STEPS)
    return np.array([log["outcome"], log["chance"]])


def _became_a_fraction(first: object, later: object) -> bool:
    numeric = (int, float, np.generic, np.ndarray)
    if not (isinstance(first, numeric) and isinstance(later, numeric)):
        return False
    return np.asarray(first).dtype.kind in "biu" and np.asarray(later).dtype.kind == "f"


def _line_that_failed(complaint: str, file: str) -> str:
    lines = re.findall(rf'{re.escape(Path(file).name)}(?:", line | \()(\d+)', complaint)
    return f"numba cannot compile line {lines[0]}" if lines else "numba cannot compile it"
