"""All that distmaze takes from private parts of numba and from LLVM. Check this file when numba is upgraded.

Each section does something that numba's public interface cannot do, or does much more slowly.
docs/development.md gives the measured cost of going without each. No other file needs to be read with this one.
"""

import hashlib
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from filelock import FileLock
from llvmlite import binding, ir
from numba import extending, types
from numba.core import caching, cgutils, codegen, compiler, config, errors
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.np.arrayobj import populate_array
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

# 1. Compiling the pieces that only kernels call.
#
# numba optimises each function and makes machine code of it, and then does both again within every caller.
# A piece's own machine code is never run, so here that work is done once, in the kernel.

_ENVIRONMENT = "_ZN08NumbaEnv"  # begins the name of the variable in which numba keeps a function's Python objects


class _PieceLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Only the environments are loaded, since numba fills them in straight away."""
        whole: Any = self._final_module  # type: ignore[has-type]
        self._finalize_dynamic_globals()
        environments = [str(one) for one in whole.global_variables if one.name.startswith(_ENVIRONMENT)]
        self._final_module = binding.parse_assembly("\n".join(environments))
        super()._finalize_final_module()
        self._loaded_module = self._final_module
        self._final_module = whole


class _PieceCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _PieceLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


AS_A_PIECE: dict[str, Any] = {"pipeline_class": _PieceCompiler, "no_cpython_wrapper": True}


def reference_counting(is_on: bool) -> dict[str, Any]:
    """The option for whether a function counts references to arrays. One that does not cannot make arrays."""
    return {"_nrt": is_on}


# 2. Calling a kernel without working out the types of its arguments again.


def machine_code(kernel: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """The version of a kernel that was compiled for arguments like these. It does not check its arguments."""
    return kernel.get_overload(tuple(map(numba.typeof, arguments)))


# 3. The cache of machine code.
#
# numba's own key misses an edit to a callee in another file, and changes whenever Ray unpacks the same code into
# a new folder.


class FolderLocator(caching.InTreeCacheLocator):
    """Keeps a function's machine code in the folder that `cache_in` was given."""

    next_folder = ""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._folder = self.next_folder

    def get_cache_path(self) -> str:
        """The folder."""
        return self._folder


def cache_in(folder: Path, kernel: Any) -> None:
    """Keep a kernel's machine code in a folder. If that cannot be written, each process compiles for itself."""
    usual_locators = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = f"{__name__}.FolderLocator"
    FolderLocator.next_folder = str(folder)
    with suppress(RuntimeError):
        kernel.enable_caching()
        kernel._cache.save_overload = partial(_save_alone, folder, kernel._cache.save_overload)
    config.CACHE_LOCATOR_CLASSES = usual_locators


def _save_alone(folder: Path, save: Callable[..., None], *entry: Any) -> None:
    """Two processes that save different variants of a kernel at once could give them one file name."""
    with suppress(OSError), FileLock(folder / "lock"):
        save(*entry)


@contextmanager
def no_numba_cache() -> Iterator[None]:
    """Within this, `cache=True` does nothing. It is for running a user's file.

    numba would miss an edit in another file, and would note our name for the module where the user's own import of
    it could not find it.
    """
    from unittest.mock import patch  # it takes 20 ms to import, and few commands need it

    with patch.object(Dispatcher, "enable_caching"), patch.object(UFuncDispatcher, "enable_caching"):
        yield


# 4. Python objects in compiled code.
#
# Compiled code sees an object as the address of a record of 64-bit words. A number takes one word. An array takes
# its address and then its shape, and stays Python's, so that using it counts no references. An inner object is a
# record within the record. agents/running/record.py fills these in.

_WORD = ir.IntType(64)
_WORD_BYTES = 8


class Field(NamedTuple):
    """Where an attribute starts in its record, and its numba type. A `constant` is compiled in, and takes no word."""

    word: int
    kind: Any
    constant: bool | None = None


class RecordType(types.Type):
    """The numba type of an object. Objects that differ only in their numbers share a type, and so machine code.

    `parameters` are the fields that `write_parameters` sets. `compile_method` makes a numba function of a method.
    """

    def __init__(
        self,
        fields: dict[str, Field],
        methods: dict[str, Any],
        parameters: tuple[str, ...],
        compile_method: Callable[[Any], Any],
        identity: object,
    ) -> None:
        self.fields = fields
        self.methods = methods
        self.parameters = parameters
        self.compile_method = compile_method
        digest = hashlib.sha256(repr([fields, parameters, identity]).encode()).hexdigest()
        super().__init__(f"Record{digest[:16]}")


class RecordHandle:
    """What Python passes to a kernel in place of the object."""

    def __init__(self, address: int, kind: RecordType) -> None:
        self.address = address
        self._numba_type_ = kind


extending.register_model(RecordType)(extending.models.OpaqueModel)


@extending.unbox(RecordType)
def _unbox(_: RecordType, handle: Any, unboxing: Any) -> Any:
    address = unboxing.pyapi.object_getattr_string(handle, "address")
    pointer = unboxing.pyapi.long_as_voidptr(address)
    unboxing.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _as_argument(kind: Any) -> Any:
    """All counts and indices are passed as int64, so that a method is compiled once. Random bits stay uint64."""
    kind = types.unliteral(kind)
    is_index = isinstance(kind, types.Integer) and kind != types.uint64
    return types.int64 if is_index else kind


@cache
def _call_template(function: Callable[..., Any], compile_method: Callable[[Any], Any]) -> type:
    """numba asks for a class that can type the calls of a method."""
    dispatcher = compile_method(function)
    compiled = types.Dispatcher(dispatcher)

    class Call(AbstractTemplate):
        key = (RecordType, dispatcher)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            with_self = (self.this, *map(_as_argument, arguments))
            return compiled.get_call_type(self.context, with_self, keywords).as_method()

    @extending.lower_builtin(Call.key, RecordType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        implementation = context.get_function(compiled, signature)
        context.add_linking_libs(implementation.libs)
        return implementation(builder, arguments)

    return Call


@extending.infer_getattr
class _Attributes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        if name in record.methods:
            return types.BoundFunction(_call_template(record.methods[name], record.compile_method), record)
        if name in record.fields:
            return record.fields[name].kind
        return None


_INLINED = AS_A_PIECE | {"forceinline": True}


@extending.overload(operator.getitem, jit_options=_INLINED, strict=False)
def _get_item(record: Any, index: Any) -> Any:
    if isinstance(record, RecordType):
        return lambda record, index: record.__getitem__(index)
    return None


@extending.overload(operator.setitem, jit_options=_INLINED, strict=False)
def _set_item(record: Any, index: Any, value: Any) -> Any:
    if isinstance(record, RecordType):
        return lambda record, index, value: record.__setitem__(index, value)
    return None


def _address_of(builder: Any, record: Any, word: int) -> Any:
    return builder.gep(record, [_WORD(_WORD_BYTES * word)])


def _pointer_to(builder: Any, record: Any, word: int, llvm_type: Any) -> Any:
    return builder.bitcast(_address_of(builder, record, word), llvm_type.as_pointer())


@extending.lower_getattr_generic(RecordType)
def _get_attribute(context: Any, builder: Any, record_type: RecordType, record: Any, name: str) -> Any:
    word, kind, constant = record_type.fields[name]
    if constant is not None:
        return context.get_constant(kind, constant)
    if isinstance(kind, RecordType):
        return _address_of(builder, record, word)
    if isinstance(kind, types.Array):
        return _get_array(context, builder, record, word, kind)
    return builder.load(_pointer_to(builder, record, word, context.get_value_type(kind)))


def _get_array(context: Any, builder: Any, record: Any, word: int, kind: Any) -> Any:
    loads = [builder.load(_pointer_to(builder, record, word + later, _WORD)) for later in range(kind.ndim + 1)]
    for load in loads:  # so that they may be moved out of loops
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    address, *shape = loads

    item_size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides: list[Any] = []
    stride = item_size
    for length in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, length)

    array = context.make_array(kind)(context, builder)
    populate_array(
        array,
        data=builder.inttoptr(address, array.data.type),
        shape=cgutils.pack_array(builder, shape, _WORD),
        strides=cgutils.pack_array(builder, strides, _WORD),
        itemsize=item_size,
        meminfo=None,
    )
    return array._getvalue()


def _overwrite(array: np.ndarray, new: np.ndarray) -> None:
    if array.shape != new.shape:
        raise ValueError("an array has changed its shape")
    for place in range(array.size):
        array.flat[place] = new.flat[place]


@extending.lower_setattr_generic(RecordType)
def _set_attribute(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    record_type, kind = signature.args
    record, value = arguments
    word = record_type.fields[name].word
    if isinstance(kind, RecordType) or record_type.fields[name].constant is not None:
        raise errors.TypingError(f"self.{name} cannot be replaced once the rule has started")
    if isinstance(kind, types.Array):
        array = _get_array(context, builder, record, word, kind)
        context.compile_internal(builder, _overwrite, types.none(kind, kind), [array, value])
    elif getattr(value, "opname", "") == "fptosi":  # numba would cut off the fraction in silence
        raise errors.TypingError(f"self.{name} starts as a whole number, and is then given a fraction")
    else:
        builder.store(value, _pointer_to(builder, record, word, value.type))


@extending.intrinsic
def write_parameters(_: Any, record_type: Any, row_type: Any) -> Any:
    """In compiled code, set the fields that are the record's parameters from a row of numbers. NaN changes nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        record, row = arguments
        numbers = context.make_array(row_type)(context, builder, row).data
        for column, name in enumerate(record_type.parameters):
            field = record_type.fields.get(name)
            if field and field.kind == types.float64:  # a user's `start` may have made something else of it
                value = builder.load(builder.gep(numbers, [_WORD(column)]))
                pointer = _pointer_to(builder, record, field.word, value.type)
                is_given = builder.fcmp_ordered("ord", value, value)
                builder.store(builder.select(is_given, value, builder.load(pointer)), pointer)

    return types.none(record_type, row_type), generate
