"""How a kernel sees the arrays and the records that it is given.

Numba's own array is seven words, and it passes a named tuple member by member. The simplex's
workspace would then be two hundred arguments of each of its steps, and most of the compiler's time
would go on them. So a kernel gets two lighter types:

- A ``Buffer`` for each array: its address and its shape. It can be indexed by integers, and has
  ``len``, ``shape``, ``size`` and ``flat``. **An index is not checked, and cannot be negative.**
  An integer of any width is read as an ``int64``.
- A ``Record`` for each named tuple: one pointer to its members.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.cpu import CPUContext
from numba.core.datamodel import DataModelManager
from numba.core.pythonapi import _UnboxContext
from numba.core.typing import Signature, templates
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

Values: TypeAlias = Sequence[ir.Value]
#: A function that emits the instructions of one operation.
Emitter: TypeAlias = Callable[[CPUContext, ir.IRBuilder, Signature, Values], ir.Value]

_I32, _I64 = ir.IntType(32), ir.IntType(64)
# Where NumPy's ``PyArrayObject`` keeps these two pointers, which is part of its stable ABI.
_DATA_OFFSET = object.__basicsize__
_SHAPE_OFFSET = _DATA_OFFSET + 16


class Buffer(types.Type):
    """A C-contiguous array."""

    def __init__(self, dtype: types.Type, ndim: int) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"{dtype}[{ndim}]")


class Record(types.Type):
    """A named tuple that is passed by reference."""

    def __init__(self, name: str, members: dict[str, types.Type]) -> None:
        self.members = members
        super().__init__(f"{name}({', '.join(map(str, members.values()))})")


def inside_kernel(given: types.Type) -> types.Type:
    """Return the type that a kernel sees, given Numba's for an argument from Python."""
    if isinstance(given, types.Array):
        if given.layout != "C":
            raise TypeError(f"a kernel takes only C-contiguous arrays, and not {given}")
        return Buffer(given.dtype, given.ndim)
    if isinstance(given, types.NamedTuple | types.NamedUniTuple):
        members = dict(zip(given.fields, map(inside_kernel, given.types), strict=True))
        return Record(given.instance_class.__name__, members)
    return widened(given)


def widened(given: types.Type) -> types.Type:
    """Make all integers one type, so that a function is not compiled again for each constant."""
    if isinstance(given, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([widened(member) for member in given])
    return types.int64 if isinstance(given, types.Integer) else types.unliteral(given)


def address(builder: ir.IRBuilder, buffer: ir.Value, offset: ir.Value) -> ir.Value:
    """Emit a pointer to the element at an offset from a buffer's start."""
    return builder.gep(builder.extract_value(buffer, 0), [offset])


@register_model(Buffer)
class _BufferModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, buffer: Buffer) -> None:
        data = manager.lookup(buffer.dtype).get_data_type().as_pointer()
        super().__init__(manager, buffer, ir.LiteralStructType([data, *[_I64] * buffer.ndim]))


@register_model(Record)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, record: Record) -> None:
        super().__init__(manager, record, ir.IntType(8).as_pointer())


@functools.cache
def _layout(context: BaseContext, record: Record) -> ir.Type:
    return ir.LiteralStructType([context.get_value_type(x) for x in record.members.values()])


@unbox(Buffer)
def _unbox_buffer(buffer: Buffer, array: ir.Value, c: _UnboxContext) -> NativeValue:
    layout = c.context.get_value_type(buffer)

    def field(offset: int, kind: ir.Type) -> ir.Value:
        return c.builder.load(cgutils.pointer_add(c.builder, array, offset, kind.as_pointer()))

    shape = field(_SHAPE_OFFSET, _I64.as_pointer())
    sizes = [c.builder.load(c.builder.gep(shape, [_I64(k)])) for k in range(buffer.ndim)]
    data = field(_DATA_OFFSET, layout.elements[0])
    return NativeValue(cgutils.pack_struct(c.builder, [data, *sizes]))


@unbox(Record)
def _unbox_record(record: Record, named_tuple: ir.Value, c: _UnboxContext) -> NativeValue:
    members = cgutils.alloca_once(c.builder, _layout(c.context, record))
    failed = cgutils.false_bit
    for k, kind in enumerate(record.members.values()):
        member = c.unbox(kind, c.pyapi.tuple_getitem(named_tuple, k))
        c.builder.store(member.value, cgutils.gep_inbounds(c.builder, members, 0, k))
        failed = c.builder.or_(failed, member.is_error)
    return NativeValue(c.builder.bitcast(members, c.context.get_value_type(record)), failed)


@infer_getattr
class _RecordMembers(templates.AttributeTemplate):
    key = Record

    def generic_resolve(self, record: Record, name: str) -> types.Type | None:  # type: ignore[override]
        return record.members.get(name)


@lower_getattr_generic(Record)
def _member(
    context: BaseContext, builder: ir.IRBuilder, record: Record, value: ir.Value, name: str
) -> ir.Value:
    members = builder.bitcast(value, _layout(context, record).as_pointer())
    place = _I32(list(record.members).index(name))
    member = builder.load(builder.gep(members, [_I32(0), place], inbounds=True))
    member.set_metadata("tbaa", _never_written(builder.module))
    return member


def _never_written(module: ir.Module) -> ir.MDValue:
    """Return LLVM's tag for constant memory, which lets a load be moved out of a loop."""
    kind = module.add_metadata(["member", module.add_metadata(["bayesda"]), _I64(0)])
    return module.add_metadata([kind, kind, _I64(0), _I64(1)])


@infer_getattr
class _BufferAttributes(templates.AttributeTemplate):
    key = Buffer

    def generic_resolve(self, buffer: Buffer, name: str) -> types.Type | None:  # type: ignore[override]
        shape = types.UniTuple(types.int64, buffer.ndim)
        return {"shape": shape, "size": types.int64, "flat": Buffer(buffer.dtype, 1)}.get(name)


@lower_getattr_generic(Buffer)
def _attribute(
    _: BaseContext, builder: ir.IRBuilder, __: Buffer, value: ir.Value, name: str
) -> ir.Value:
    data, *shape = cgutils.unpack_tuple(builder, value)
    if name == "shape":
        return cgutils.pack_array(builder, shape)
    size = functools.reduce(builder.mul, shape)
    return size if name == "size" else cgutils.pack_struct(builder, [data, size])


@templates.infer_global(len)
class _Length(templates.AbstractTemplate):
    def generic(self, args: Sequence[types.Type], _: object) -> Signature | None:
        return types.int64(*args) if isinstance(args[0], Buffer) else None


@lower_builtin(len, Buffer)
def _length(_: BaseContext, builder: ir.IRBuilder, __: Signature, args: Values) -> ir.Value:
    return builder.extract_value(args[0], 1)


@templates.infer_global(operator.getitem)
class _GetItem(templates.AbstractTemplate):
    def generic(self, args: Sequence[types.Type], _: object) -> Signature | None:
        buffer, index = args[0], widened(args[1])
        if not isinstance(buffer, Buffer):
            return None
        axes_left = buffer.ndim - (len(index) if isinstance(index, types.UniTuple) else 1)
        item = Buffer(buffer.dtype, axes_left) if axes_left else widened(buffer.dtype)
        return item(buffer, index)


@templates.infer_global(operator.setitem)
class _SetItem(templates.AbstractTemplate):
    def generic(self, args: Sequence[types.Type], _: object) -> Signature | None:
        if not isinstance(args[0], Buffer):
            return None
        return types.void(args[0], widened(args[1]), args[0].dtype)


def _locate(builder: ir.IRBuilder, buffer: ir.Value, index: ir.Value) -> list[ir.Value]:
    """Emit the address that an index names, followed by the sizes of the axes that are left."""
    indices = [index] if index.type == _I64 else cgutils.unpack_tuple(builder, index)
    sizes = [builder.extract_value(buffer, k) for k in range(2, len(buffer.type.elements))]
    offset = indices[0]
    for axis, size in enumerate(sizes, start=1):
        offset = builder.mul(offset, size)
        if axis < len(indices):
            offset = builder.add(offset, indices[axis])
    return [address(builder, buffer, offset), *sizes[len(indices) - 1 :]]


@lower_builtin(operator.getitem, Buffer, types.Integer)
@lower_builtin(operator.getitem, Buffer, types.UniTuple)
def _get_item(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    start, *shape = _locate(builder, *args)
    if shape:
        return cgutils.pack_struct(builder, [start, *shape])
    dtype = signature.args[0].dtype
    element = context.unpack_value(builder, dtype, start)
    return context.cast(builder, element, dtype, signature.return_type)


@lower_builtin(operator.setitem, Buffer, types.Integer, types.Any)
@lower_builtin(operator.setitem, Buffer, types.UniTuple, types.Any)
def _set_item(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> None:
    (element,) = _locate(builder, *args[:2])
    context.pack_value(builder, signature.args[2], args[2], element)
