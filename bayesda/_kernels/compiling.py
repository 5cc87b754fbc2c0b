"""The three kinds of compiled function.

- A ``kernel`` is called from Python. So is an ``unchecked_kernel``, with less overhead.
- A ``routine`` is a large part that kernels share. It has machine code of its own, which is
  compiled, or loaded, when a call first reaches it. So small tables never wait for the solver of
  large ones, and a search does not compile the solver again.
- A ``step`` is inlined into its callers.

Each kernel and routine is cached as soon as it is finished. They see their arguments as the types
of ``buffers``.
"""

import contextlib
import functools
import gc
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.registry import CPUDispatcher
from numba.core.typing import Signature, templates
from numba.extending import as_numba_type, lower_builtin

from bayesda._base.progress import announce
from bayesda._kernels import cache
from bayesda._kernels.buffers import Emitter, Values, inside_kernel, widened
from bayesda._kernels.pipeline import Compiled, Kind, compile_as

_Function = TypeVar("_Function", bound=Callable[..., object])
_Types = tuple[types.Type, ...]
_IS_JIT_OFF = numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def step(function: _Function) -> _Function:
    """Let kernels call a function, which is inlined into them."""

    def emit(
        context: CPUContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        compiled = _compiled_step(function, signature.args)
        context.active_code_library.add_linking_library(compiled.library)
        return context.call_internal(builder, compiled.fndesc, signature, args)

    _register(function, lambda arguments: _compiled_step(function, arguments).signature, emit)
    return function


def routine(function: _Function) -> _Function:
    """Let kernels call a function that is compiled by itself. Its annotation gives its result."""

    def emit(
        context: CPUContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        convention = context.call_conv
        call = signature.return_type, signature.args
        find = functools.partial(_address_of, function, signature.args)
        address = _found_once(context, builder, find)
        callee = builder.inttoptr(address, convention.get_function_type(*call).as_pointer())
        status, result = convention.call_function(builder, callee, *call, args)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    _register(function, lambda arguments: _result_of(function)(*arguments), emit)
    return function


def kernel(function: _Function) -> _Function:
    """Compile an entry point on its first call. It releases the GIL, so that threads scale."""
    return cast(_Function, _refuse if _IS_JIT_OFF else _Kernel(function))


def unchecked_kernel(function: _Function) -> _Function:
    """Compile an entry point whose callers make sure that its arguments' types never change.

    They are read on the first call only. To read them takes longer than a small problem does.
    """
    if _IS_JIT_OFF:
        return cast(_Function, _refuse)
    entry_point = None

    def run(*arguments: object) -> object:
        nonlocal entry_point
        if entry_point is None:
            entry_point = _Kernel(function).compile(tuple(map(numba.typeof, arguments)))
        return entry_point(*arguments)

    return cast(_Function, run)


class _Kernel(CPUDispatcher):
    """Numba's quick choice of machine code by the arguments' types, over our own compiler."""

    def compile(self, given: _Types) -> Callable[..., object]:  # type: ignore[override]
        with global_compiler_lock:
            arguments = tuple(map(inside_kernel, given))
            compiled = _machine_code("kernel", self.py_func, arguments)
            if given not in self.overloads:
                alias = compiled._replace(signature=types.void(*given))
                self.add_overload(alias)  # type: ignore[arg-type]
            return compiled.entry_point

    def _compilation_chain_init_hook(self) -> None:
        """Leave other packages' extensions of Numba unimported, unless we have to compile."""


def _register(
    function: Callable[..., object], signature_for: Callable[[_Types], Signature], emit: Emitter
) -> None:
    """Tell Numba the type of a call to a function, and how to emit one."""

    class Call(templates.AbstractTemplate):
        key = function

        def generic(self, args: Sequence[types.Type], _: object) -> Signature:
            return signature_for(tuple(map(widened, args)))

    templates.infer_global(function, types.Function(Call))
    lower_builtin(function, types.VarArg(types.Any))(emit)


def _result_of(function: Callable[..., object]) -> types.Type:
    return as_numba_type(typing.get_type_hints(function)["return"])


@functools.cache
def _compiled_step(function: Callable[..., object], arguments: _Types) -> Compiled:
    return compile_as("step", function, arguments)


@functools.cache
def _machine_code(kind: Kind, function: Callable[..., object], arguments: _Types) -> Compiled:
    """Load a kernel or a routine from the cache or, failing that, compile it and put it there."""
    name = cache.file_name(function, arguments)
    compiled = cache.load(name) if name else None
    if compiled is None:
        with announce(_notice()), _garbage_left():
            result = _result_of(function) if kind == "routine" else None
            compiled = compile_as(kind, function, arguments, result)
        if name:
            cache.save(name, compiled)
    return compiled


@contextlib.contextmanager
def _garbage_left() -> Iterator[None]:
    """Pause Python's garbage collector, which would otherwise take a sixth of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _notice() -> str:
    if cache.writable_folder():
        return "compiling kernels for first use"
    return "compiling kernels, as every run will unless NUMBA_CACHE_DIR names a folder of your own"


def _address_of(function: Callable[..., object], arguments: _Types) -> int:
    """Return where a routine's machine code is."""
    with global_compiler_lock:
        compiled = _machine_code("routine", function, arguments)
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name))


def _found_once(context: CPUContext, builder: ir.IRBuilder, find: Callable[[], int]) -> ir.Value:
    """Emit an address that is asked of Python the first time, and then remembered.

    If Python raises, as on Ctrl-C, the kernel ends with that exception.
    """
    word = ir.IntType(64)
    slot = cgutils.add_global_variable(builder.module, word, "address")
    slot.linkage, slot.initializer = "internal", word(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        finder = python.unserialize(python.serialize_object(find))
        found = python.call_function_objargs(finder, ())
        python.decref(finder)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_longlong(found), slot)
        python.decref(found)
        python.gil_release(gil)
    return builder.load(slot)


def _refuse(*_: object) -> None:
    raise ValueError(
        "NUMBA_DISABLE_JIT is set, but bayesda's kernels are written with LLVM's vector "
        "instructions, and cannot run as Python. Unset it"
    )
