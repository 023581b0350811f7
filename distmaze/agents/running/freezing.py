"""What a user's functions read from outside themselves: globals, closures, defaults and helper functions.

numba takes all of these as constants when it compiles. So it is given copies of the functions with those values
fixed, and new copies whenever `state_of` the functions has changed.
"""

import dis
import hashlib
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted, register_jitable

from distmaze.agents.own_modules import is_users_file

_COMPILED_WITH: dict[Any, Hashable] = {}  # for each function that the user compiled
_FROZEN_METHODS: dict[Hashable, dict[str, FunctionType]] = {}


def _is_users_function(value: object) -> bool:
    return isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename)


def _is_users_module(value: object) -> bool:
    if not isinstance(value, ModuleType):
        return False
    file = vars(value).get("__file__")
    return is_users_file(file) if file else value.__name__ == "__main__" or value.__spec__ is None


@cache
def _names_read(code: CodeType) -> tuple[str, ...]:
    """Of globals and attributes. A global that the code assigns is left out: numba cannot compile such code."""
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"}
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_read(constant)]
    return tuple(sorted({*code.co_names, *inner} - assigned))


def _among(namespace: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # a variable that is not assigned yet
        return cell.cell_contents


def state_of(value: Any, names: tuple[str, ...] = (), within: tuple[int, ...] = ()) -> Hashable:
    """Equal for as long as code that was compiled with `value` stays right.

    `names` are the attributes that may be read from it, and `within` the functions and modules that led to it.
    A helper that the user compiled with numba is brought up to date on the way, as plain Python calls it too.
    """
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, int | float | complex | str | bytes | np.generic):
        return type(value).__name__, repr(value)
    if isinstance(value, tuple):
        return type(value), *(state_of(item, names, within) for item in value)
    if id(value) in within:
        return id(value)
    within = (*within, id(value))
    if is_jitted(value) and _is_users_function(value.py_func):
        state = state_of(value.py_func, names, within)
        if _COMPILED_WITH.get(value) != state:
            value.recompile()
            _COMPILED_WITH[value] = state
        return state
    if _is_users_module(value):
        return state_of(tuple(_among(vars(value), names).items()), names, within)
    if _is_users_function(value):
        names = _names_read(value.__code__)
        closure = tuple(map(_content, value.__closure__ or ()))
        read = (tuple(_among(value.__globals__, names).items()), closure, value.__defaults__)
        return value, value.__code__, state_of(read, names, within)
    return id(value)


def frozen_methods(methods: dict[str, FunctionType]) -> dict[str, FunctionType]:
    """The methods, with frozen copies of the user's. The copies are reused until what they read changes."""
    users = {name: method for name, method in methods.items() if _is_users_function(method)}
    state = state_of(tuple(users.items()))
    if state not in _FROZEN_METHODS:
        copies: dict[FunctionType, FunctionType] = {}
        _FROZEN_METHODS[state] = {name: _frozen(method, copies) for name, method in users.items()}
    return methods | _FROZEN_METHODS[state]


def _frozen(function: FunctionType, copies: dict[FunctionType, FunctionType]) -> FunctionType:
    """A copy that keeps reading the present values. `copies` holds those made so far, as functions share helpers."""
    if function in copies:
        return copies[function]
    names = _names_read(function.__code__)
    scope = _among(function.__globals__, ("__name__", "__builtins__"))
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, function.__name__, None, cells)
    copies[function] = copy
    register_jitable(boundscheck=True)(copy)
    for name, value in _among(function.__globals__, names).items():
        scope[name] = _frozen_value(value, names, copies)
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = _frozen_value(_content(original), names, copies)
    copy.__defaults__ = _frozen_value(function.__defaults__, names, copies)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _frozen_value(value: Any, names: tuple[str, ...], copies: dict[FunctionType, FunctionType]) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, tuple):
        items = [_frozen_value(item, names, copies) for item in value]
        return tuple.__new__(type(value), items) if hasattr(value, "_fields") else tuple(items)
    if is_jitted(value) and _is_users_function(value.py_func):
        return _frozen(value.py_func, copies)
    if _is_users_function(value):
        return _frozen(value, copies)
    if _is_users_module(value):
        module = ModuleType(value.__name__)
        for name, attribute in _among(vars(value), names).items():
            inner_names = names
            if _is_users_module(attribute):  # so that this ends where modules import each other
                inner_names = tuple(other for other in names if other != name)
            setattr(module, name, _frozen_value(attribute, inner_names, copies))
        return module
    return value
