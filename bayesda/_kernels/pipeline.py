"""Numba's compiler, cut down to what our kernels need.

Numba optimises every function, and turns it into machine code, even one that is only ever inlined.
Here a step is left as LLVM's plain IR, and that work is done once, for the whole of its caller.
Callers allocate, so there is no reference counting.

This module, ``buffers`` and ``compiling`` use parts of Numba that are private. That is why
``pyproject.toml`` gives Numba and llvmlite upper bounds.
"""

import operator
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Literal, Protocol

from llvmlite import binding, ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.base import BaseContext
from numba.core.compiler_machinery import PassManager
from numba.core.funcdesc import FunctionDescriptor
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from bayesda._kernels.buffers import Emitter, Values

Kind = Literal["step", "routine", "kernel"]

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class Compiled(Protocol):
    """The members of Numba's ``CompileResult`` that we use."""

    signature: Signature
    fndesc: FunctionDescriptor
    library: codegen.JITCodeLibrary
    entry_point: Callable[..., object]

    def _reduce(self) -> tuple[object, ...]: ...
    def _replace(self, *, signature: Signature) -> "Compiled": ...


def compile_as(
    kind: Kind,
    function: Callable[..., object],
    arguments: Sequence[types.Type],
    result: types.Type | None = None,
) -> Compiled:
    """Compile a function for some types of argument. The caller holds Numba's compiler lock."""
    options = {
        "nrt": False,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "no_cpython_wrapper": kind != "kernel",
        "release_gil": kind == "kernel",
        "forceinline": kind == "step",
        "no_compile": kind == "step",
    }
    flags = compiler.Flags()
    for name, value in options.items():
        setattr(flags, name, value)  # Numba refuses a name that it does not know.
    target = cpu_target.target_context
    library = (_Inlined if kind == "step" else _MachineCode)(target.codegen(), function.__name__)
    library.enable_object_caching()
    function = FunctionType(function.__code__, function.__globals__ | _BUILTINS)
    return compiler.compile_extra(
        cpu_target.typing_context, target, function, arguments, result, flags, {}, library, _Lean
    )


class _Lean(compiler.CompilerBase):
    """A compiler without the passes for closures, generators, array expressions and the like."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("bayesda")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _Inlined(codegen.JITCodeLibrary):
    """A step's IR. It is not linked to the steps that it calls, and only lists them."""

    def add_linking_library(self, library: codegen.CodeLibrary) -> None:
        if library is rtsys.library:
            return
        callees = library._linking_libraries if isinstance(library, _Inlined) else []
        self._linking_libraries += [library, *callees]

    def add_llvm_module(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True


class _MachineCode(_Inlined):
    """A routine's or a kernel's IR, with all of its steps."""

    def finalize(self) -> None:
        codegen.JITCodeLibrary.finalize(self)

    def _optimize_final_module(self) -> None:
        # A record's members are constant in a kernel, but its wrapper for Python writes them. Weak
        # linkage keeps LLVM from drawing conclusions about one function from the other.
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.external and not function.is_declaration:
                function.linkage = binding.Linkage.weak_any
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization, options.slp_vectorization = True, False
        passes = binding.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


def _choice(prefers: Callable[[float, float], bool]) -> object:
    """Make ``min`` or ``max`` of two numbers, which is the first unless it prefers the second."""

    def typer(context: Context, x: types.Type, y: types.Type) -> tuple[Signature, Emitter]:
        kind = context.unify_types(types.unliteral(x), types.unliteral(y))

        def emit(
            target: BaseContext, builder: ir.IRBuilder, _: Signature, args: Values
        ) -> ir.Value:
            compare = target.get_function(prefers, types.boolean(kind, kind))
            return builder.select(compare(builder, args[::-1]), args[1], args[0])

        return kind(kind, kind), emit

    return intrinsic(typer)


# Numba's own are written in Python, so each type of argument would be a function to compile.
_BUILTINS = {"min": _choice(operator.lt), "max": _choice(operator.gt), "int": types.int64}
