"""A rule as compiled code sees it: a record that holds its numbers and the addresses of its arrays.

numba can then run a rule's methods just as they are written. numba_internals.py describes the record's layout.
"""

from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np

from distmaze.agents.parts.part import Part
from distmaze.agents.rule import Rule
from distmaze.agents.running.freezing import frozen_methods, state_of
from distmaze.jit import checked_method, inlined_view
from distmaze.numba_internals import Field, RecordHandle, RecordType

_WORD_BYTES = 8
_FLOATS = (float, np.floating)
_NUMBERS = (int, float, np.number, np.bool_)


def is_own(family: type) -> bool:
    """Whether a user wrote a class."""
    return not family.__module__.startswith("distmaze.agents.")


def state_of_class(family: type[Rule]) -> Hashable:
    """Equal for as long as a user's class, and all that its methods read from outside, stay as they are."""
    attributes = []
    for ancestor in family.__mro__[:-1]:
        if is_own(ancestor):
            attributes += [item for item in vars(ancestor).items() if not item[0].startswith("__")]
    return state_of(tuple(attributes))


def _class_attributes(family: type) -> dict[str, Any]:
    names = [name for name in dir(family) if not name.startswith("__") or name in ("__getitem__", "__setitem__")]
    return {name: getattr(family, name) for name in names}


_shipped_class_attributes: Callable[[type], dict[str, Any]] = cache(_class_attributes)


def _is_plain_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.flags.c_contiguous


@cache
def _array_type(dtype: np.dtype, dimensions: int) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), dimensions, "C")


class Record:
    """A rule's record. Pass `handle` to a kernel, within `with record:`.

    Compiled code changes the rule's own arrays. Its numbers are copied into the record when the `with` block begins,
    and back when it ends.
    """

    def __init__(self, rule: Rule) -> None:
        self._is_own = is_own(type(rule))
        self._size = 0  # in words
        # For each attribute: the object that has it, its name, and its first word.
        self._floats: list[tuple[Any, str, int]] = []
        self._integers: list[tuple[Any, str, int]] = []
        self._array_fields: list[tuple[Any, str, int]] = []
        kind = self._lay_out(rule, tuple(type(rule).parameters()))

        self.words = np.zeros(self._size, np.int64)
        # Holding the arrays keeps their addresses valid, even if the rule lets go of one.
        self._arrays = [getattr(holder, name) for holder, name, _ in self._array_fields]
        for array, (_, _, word) in zip(self._arrays, self._array_fields, strict=True):
            self.words[word : word + 1 + array.ndim] = array.ctypes.data, *array.shape
        self.handle = RecordHandle(self.words.ctypes.data, kind)

    def _lay_out(self, holder: Rule | Part, parameters: tuple[str, ...] = ()) -> RecordType:
        """Give words to the attributes of a rule or a part, and return its type. Other attributes are left out."""
        family = type(holder)
        own = is_own(family)
        inherited = _class_attributes(family) if own else _shipped_class_attributes(family)
        start = self._size
        fields = {}
        methods = {}
        for name, value in sorted((inherited | vars(holder)).items()):
            word = self._size
            if isinstance(value, FunctionType):
                methods[name] = value
            elif isinstance(holder, Rule) and name in type(holder).compiled_in:
                fields[name] = Field(word - start, numba.boolean, bool(value))
            elif isinstance(value, _NUMBERS):
                is_float = isinstance(value, _FLOATS)
                (self._floats if is_float else self._integers).append((holder, name, word))
                fields[name] = Field(word - start, numba.float64 if is_float else numba.int64)
                self._size += 1
            elif _is_plain_array(value):
                self._array_fields.append((holder, name, word))
                fields[name] = Field(word - start, _array_type(value.dtype, value.ndim))
                self._size += 1 + value.ndim
            elif isinstance(value, Part):
                fields[name] = Field(word - start, self._lay_out(value))

        if own:
            methods = frozen_methods(methods)
            return RecordType(fields, methods, parameters, checked_method, list(map(id, methods.values())))
        return RecordType(fields, methods, parameters, inlined_view, (family.__module__, family.__qualname__))

    def __enter__(self) -> None:
        floats = self.words.view(np.float64)
        for holder, name, word in self._floats:
            floats[word] = getattr(holder, name)
        for holder, name, word in self._integers:
            self.words[word] = getattr(holder, name)

    def __exit__(self, *_: object) -> None:
        floats = self.words.view(np.float64).tolist()
        integers = self.words.tolist()
        for fields, values in ((self._floats, floats), (self._integers, integers)):
            for holder, name, word in fields:
                # A class attribute that was only read must stay the class's, which may yet change it.
                if values[word] != getattr(holder, name):
                    setattr(holder, name, values[word])


class WholeRecord(Record):
    """A record that is followed by its own copies of the rule's arrays, so that `words` is the rule's whole state.

    A fit saves those words once, and puts them back to begin each replay. Nothing is copied back to the rule.
    """

    def __init__(self, rule: Rule) -> None:
        super().__init__(rule)
        self._paths = _paths_of(rule)
        distinct = {id(array): array for array in self._arrays}  # one array may go by two names
        room = sum(_words_in(array) for array in distinct.values())
        self.words = np.concatenate([self.words, np.zeros(room, np.int64)])

        copies = {}
        first_word = self._size
        for key, array in distinct.items():
            copies[key] = np.ndarray(array.shape, array.dtype, self.words, offset=first_word * _WORD_BYTES)
            first_word += _words_in(array)
        self._copies = [copies[id(array)] for array in self._arrays]
        for copy, (_, _, word) in zip(self._copies, self._array_fields, strict=True):
            self.words[word] = copy.ctypes.data
        self.handle = RecordHandle(self.words.ctypes.data, numba.typeof(self.handle))

    def load(self, rule: Rule) -> None:
        """Copy in the state of another rule of the same class, which must have the same attributes and shapes."""
        holders = {key: _follow(rule, path) for key, path in self._paths.items()}
        floats = self.words.view(np.float64)
        for holder, name, word in self._floats:
            floats[word] = getattr(holders[id(holder)], name)
        for holder, name, word in self._integers:
            self.words[word] = _whole(getattr(holders[id(holder)], name))
        for copy, (holder, name, _) in zip(self._copies, self._array_fields, strict=True):
            array = getattr(holders[id(holder)], name)
            if array.shape != copy.shape:
                raise ValueError(f"self.{name} has changed its shape")
            np.copyto(copy, array, casting="safe")


def _words_in(array: np.ndarray) -> int:
    return (array.nbytes + _WORD_BYTES - 1) // _WORD_BYTES


def _whole(number: Any) -> Any:
    if isinstance(number, _FLOATS):
        raise ValueError("a whole number has become a fraction")
    return number


def _paths_of(holder: Rule | Part, path: tuple[str, ...] = ()) -> dict[int, tuple[str, ...]]:
    """The attribute names that lead from a rule to itself and to each of its parts, by the object's id."""
    paths = {id(holder): path}
    for name, value in vars(holder).items():
        if isinstance(value, Part):
            paths |= _paths_of(value, (*path, name))
    return paths


def _follow(holder: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        holder = getattr(holder, name)
    return holder
