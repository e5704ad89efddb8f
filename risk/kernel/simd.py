"""SIMD for Numba kernels: `Lanes` holds sixteen floats that each instruction works on at once.

A `traced` function is Python without branches. It runs once, while a kernel that calls it compiles, on `Traced`
stand-ins whose operators write LLVM vector instructions. Numba never sees its body, so it compiles quickly, and nothing
depends on the compiler choosing to vectorise. LLVM splits the vectors to fit any processor. Lanes never mix, except in
`sum_lanes`.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partialmethod
from inspect import Parameter, Signature
from typing import Any, TypeAlias, get_args, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from risk.kernel.arrays import Array
from risk.kernel.compiling import Function
from risk.kernel.llvm import FLOAT, INTEGER, unpack

LANES, FEW_LANES = 16, 4  # floats in a SIMD value: usually, and for a few cases; see `of_width`
Lanes: TypeAlias = Any  # one float in each lane, or one number that stands for all of them
KernelArray: TypeAlias = Any  # a C-contiguous array. Its indices are neither checked nor counted from the end

_FLOATS, _INTEGERS = ir.VectorType(FLOAT, LANES), ir.VectorType(INTEGER, LANES)
_width: ContextVar[int | None] = ContextVar("width", default=None)


def width() -> int:
    """The number of lanes in the code that is being traced."""
    return _width.get() or LANES


@contextmanager
def of_width(lanes: int) -> Iterator[None]:
    """Trace this block with so many lanes. Of a table with more, it reads and writes only the first.

    Every width gives the same bits, as multiply-adds are fused as written, and not by the compiler's choice.
    """
    token = _width.set(lanes)
    try:
        yield
    finally:
        _width.reset(token)


def in_lanes(table: Array) -> Array:
    """Reshape rows x cases into chunks x rows x lanes. The last case is repeated to fill the last chunk."""
    count = table.shape[1]
    cases = np.minimum(np.arange(count + -count % LANES), count - 1)
    return table.take(cases, axis=1).reshape(len(table), -1, LANES).swapaxes(0, 1).copy()


def from_lanes(table: Array, count: int) -> Array:
    """Undoes `in_lanes`; further axes may stand among the rows."""
    return table.transpose(*range(1, table.ndim - 1), 0, -1).reshape(*table.shape[1:-1], -1)[..., :count]


class _LanesType(types.Type):
    pass


# Numba would pack `*arguments` into a tuple, so it is shown more optional parameters than any traced function has.
_ANY_ARGUMENTS = Signature([Parameter(f"_{n}", Parameter.POSITIONAL_OR_KEYWORD, default=None) for n in range(24)])
_LANES_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


class Traced:
    """A value while a kernel compiles: floats, conditions or 64-bit integers in every lane, or a single index."""

    __array_ufunc__ = None  # makes `NumPy's float * lanes` come here

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def vector(self, element: Any = FLOAT) -> Any:
        """The LLVM type with as many lanes as this has."""
        return ir.VectorType(element, getattr(getattr(self.value, "type", None), "count", width()))

    def spread(self, number: Any, kind: Any = None) -> Any:
        """Broadcast `number` to an LLVM value of type `kind`, by default a vector of floats."""
        kind = self.vector() if kind is None else kind
        if not isinstance(number, Traced):
            return ir.Constant(kind, float(number) if kind == self.vector() else int(number))
        if number.value.type == kind:
            return number.value
        builder, value = self.builder, number.value
        value = value if value.type == kind.element else builder.sitofp(value, FLOAT)
        first = builder.insert_element(ir.Constant(kind, None), value, INTEGER(0))
        return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), kind.count), None))

    def call(self, name: str, result: Any, *arguments: Any) -> "Traced":
        """Call the LLVM intrinsic of this name."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", fnty=kind)
        return Traced(self.builder, self.builder.call(function, arguments))

    def _combine(self, instruction: str, other: Any, swap: bool = False) -> Any:
        if isinstance(other, np.ndarray):  # of lanes, such as a dual number's derivatives
            return np.array([self._combine(instruction, each, swap) for each in other])
        kinds = self.value.type, other.value.type if isinstance(other, Traced) else type(other)
        kind = self.vector() if self.vector() in kinds or isinstance(other, float) else kinds[0]
        pair = [self.spread(number, kind) for number in ((other, self) if swap else (self, other))]
        if kind == self.vector() and _width.get():
            return self._as_written(instruction, *pair)
        if kind == self.vector():
            return Traced(self.builder, getattr(self.builder, f"f{instruction}")(*pair, flags=["contract"]))
        return Traced(self.builder, getattr(self.builder, instruction)(*pair))

    def _as_written(self, instruction: str, left: Any, right: Any) -> "Traced":
        """Arithmetic that fuses a multiply-add only where the source has a product in a sum. See `of_width`."""
        builder, kind = self.builder, left.type
        is_product = [getattr(side, "opname", "") == "fmul" for side in (left, right)]
        if instruction not in ("add", "sub") or not any(is_product):
            # Numba would add `contract` to an instruction without flags. This one means nothing in arithmetic.
            return Traced(builder, getattr(builder, f"f{instruction}")(left, right, flags=["afn"]))
        product, other = (left, right) if is_product[0] else (right, left)
        terms = [*product.operands, other]
        if instruction == "sub":
            terms[2 * is_product[0]] = builder.fneg(terms[2 * is_product[0]])
        return self.call(f"fmuladd.v{kind.count}f64", kind, *terms)

    def _compare(self, relation: str, other: Any) -> "Traced":
        return Traced(self.builder, self.builder.fcmp_ordered(relation, self.spread(self), self.spread(other)))

    __add__, __radd__ = partialmethod(_combine, "add"), partialmethod(_combine, "add")
    __mul__, __rmul__ = partialmethod(_combine, "mul"), partialmethod(_combine, "mul")
    __sub__, __rsub__ = partialmethod(_combine, "sub"), partialmethod(_combine, "sub", swap=True)
    __truediv__, __rtruediv__ = partialmethod(_combine, "div"), partialmethod(_combine, "div", swap=True)
    __and__, __or__, __xor__ = (
        partialmethod(_combine, "and_"),
        partialmethod(_combine, "or_"),
        partialmethod(_combine, "xor"),
    )
    __lshift__, __rshift__ = partialmethod(_combine, "shl"), partialmethod(_combine, "lshr")
    __lt__, __gt__ = partialmethod(_compare, "<"), partialmethod(_compare, ">")
    __le__, __ge__ = partialmethod(_compare, "<="), partialmethod(_compare, ">=")

    def __invert__(self) -> "Traced":
        return Traced(self.builder, self.builder.not_(self.value))

    def __neg__(self) -> "Traced":
        return Traced(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Traced":
        return self.call(f"fabs.v{self.value.type.count}f64", self.value.type, self.value)

    def __bool__(self) -> bool:
        raise TypeError("a traced function cannot branch on its numbers; use `where`")


class _TracedArray:
    """A `KernelArray` while a kernel compiles.

    With all its indices it gives one element, in every lane. With one index fewer, the lanes are its last axis.
    """

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder, self.shape = builder, unpack(builder, array.shape)
        self.data = Traced(builder, array.data)
        self.element = FLOAT if kind.dtype == types.float64 else INTEGER

    @property
    def lanes(self) -> Any:
        return ir.VectorType(self.element, width())

    def address(self, index: tuple[Any, ...]) -> Any:
        offset = INTEGER(0)
        for size, place in zip(self.shape, (*index, 0)[: len(self.shape)], strict=True):
            offset = self.builder.add(self.builder.mul(offset, size), self.data.spread(place, INTEGER))
        return self.builder.gep(self.data.value, [offset])

    def run(self, *index: Any) -> Traced:
        """Consecutive elements, one in each lane, starting at this index."""
        address = self.builder.bitcast(self.address(index), self.lanes.as_pointer())
        return Traced(self.builder, self.builder.load(address, align=8))

    def item(self, *index: Any) -> Traced:
        """One element as a scalar, such as an index into another array."""
        return Traced(self.builder, self.builder.load(self.address(index)))

    def __getitem__(self, index: Any) -> Traced:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) < len(self.shape):
            return self.run(*index)
        element = self.item(*index)
        return Traced(self.builder, element.spread(element, self.lanes))

    def __setitem__(self, index: Any, lanes: Lanes) -> None:
        """Always sets an element for each lane."""
        address = self.address(index if isinstance(index, tuple) else (index,))
        value = self.data.spread(lanes)
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=8)


def align_spills(builder: Any) -> None:
    """Align the function's stack to a cache line, so that vectors spilled from registers do not straddle two."""
    builder.function.attributes.alignstack = 64
    builder.function.attributes.add("noinline")


def _register(function: Any, result: Any, applies: Callable[[Any], bool], *patterns: tuple[Any, ...]) -> None:
    """Teach Numba to compile calls to `function` by tracing it, for the argument types that `applies` accepts."""

    def typer(*arguments: Any) -> Any:
        return result(*map(types.unliteral, arguments)) if applies(arguments) else None

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        anchor = Traced(builder, None)
        align_spills(builder)

        def stand_in(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return _TracedArray(context, builder, kind, value)
            if isinstance(kind, types.Integer | types.Boolean):
                return Traced(builder, context.cast(builder, value, kind, types.int64))
            return Traced(builder, anchor.spread(Traced(builder, value)))

        found = function(*map(stand_in, called.args, values))
        if isinstance(result, types.UniTuple):
            return context.make_tuple(builder, result, [anchor.spread(lanes) for lanes in found])
        if found is None:
            return context.get_dummy_value()
        return anchor.spread(found) if result == _LANES_TYPE else found.value

    typer.__signature__ = _ANY_ARGUMENTS  # type: ignore[attr-defined]
    type_callable(function)(lambda _context: typer)
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def traced(function: Function) -> Function:
    """Let kernels call the function. Its annotation says what it returns: None, a float, Lanes or a tuple of Lanes."""
    returned = get_type_hints(function)["return"]
    result = {type(None): types.none, float: types.float64, Lanes: _LANES_TYPE}.get(returned)

    def are_contiguous(kinds: Any) -> bool:
        return all(getattr(kind, "layout", "C") == "C" for kind in kinds)

    _register(
        function,
        result or types.UniTuple(_LANES_TYPE, len(get_args(returned))),
        are_contiguous,
        (types.VarArg(types.Any),),
    )
    return function


for _name in ("add", "sub", "mul", "truediv", "iadd", "isub", "imul"):
    _patterns = (_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType)
    _register(getattr(operator, _name), _LANES_TYPE, lambda kinds: _LANES_TYPE in kinds, *_patterns)


@traced
def broadcast(number: float) -> Lanes:
    """The number in every lane."""
    return number


@traced
def load(table: KernelArray, *index: int) -> Lanes:
    """Consecutive elements of a table, one in each lane."""
    return table.run(*index)


@traced
def store(lanes: Lanes, table: KernelArray, *index: int) -> None:
    table[index] = lanes


@traced
def sum_lanes(lanes: Lanes) -> float:
    """The sum over all lanes: a horizontal add."""
    return lanes.call(f"vector.reduce.fadd.v{LANES}f64", FLOAT, FLOAT(0.0), lanes.value)


def where(condition: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    builder = condition.builder
    return Traced(builder, builder.select(condition.value, condition.spread(if_true), condition.spread(if_false)))


def sqrt(x: Lanes) -> Lanes:
    return x.call(f"sqrt.v{x.value.type.count}f64", x.value.type, x.value)


def bits_of(x: Lanes) -> Lanes:
    """The floats' bit patterns as 64-bit integers. `floats_from` is the inverse."""
    return Traced(x.builder, x.builder.bitcast(x.value, x.vector(INTEGER)))


def floats_from(bits: Lanes) -> Lanes:
    return Traced(bits.builder, bits.builder.bitcast(bits.value, bits.vector()))


def reversed_bits(bits: Lanes) -> Lanes:
    return bits.call(f"bitreverse.v{LANES}i64", _INTEGERS, bits.value)
