"""Bare memory for kernels, where Numba's arrays would keep a loop from running at full width."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from risk.pricing.jets import Array

LANES = 8  # floats in a cache line, and in the widest vector
FLOATS = types.CPointer(types.float64)


def aligned_zeros(*shape: int) -> Array:
    """Starting on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    space = np.zeros(size + LANES)
    skip = -space.ctypes.data % (8 * LANES) // 8
    return space[skip : skip + size].reshape(shape)


@intrinsic
def floats_at(_context: Any, address: Any) -> Any:
    """Indexing this needs no test for a negative index."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], ir.DoubleType().as_pointer())

    return FLOATS(types.intp), build


@intrinsic
def read_input(_context: Any, row: Any, column: Any) -> Any:
    """`row[column]`, with the promise that no `write_rows` changes it."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _kept_apart(builder.load(builder.gep(args[0], [args[1]])), "input")

    return types.float64(FLOATS, types.intp), build


@intrinsic
def write_rows(_context: Any, table: Any, stride: Any, column: Any, values: Any) -> Any:
    """Put a tuple down a column, with the promise that rows do not overlap."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        for row, value in enumerate(cgutils.unpack_tuple(builder, args[3])):
            place = builder.add(builder.mul(args[1], args[1].type(row)), args[2])
            _kept_apart(builder.store(value, builder.gep(args[0], [place])), f"row {row}")

    return types.void(FLOATS, types.intp, types.intp, values), build


def _kept_apart(access: Any, name: str) -> Any:
    """LLVM interleaves a loop only if no access can depend on another, and takes unlike types as proof of that."""
    node, offset = access.module.add_metadata, ir.IntType(64)(0)
    kind = node([name, node(["mrisk"]), offset])
    access.set_metadata("tbaa", node([kind, kind, offset]))
    return access


@intrinsic
def call_at(_context: Any, address: Any, arguments: Any) -> Any:
    """Call the `cfunc` at this address, which returns nothing."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        passed = cgutils.unpack_tuple(builder, args[1])
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), passed)

    return types.void(types.intp, arguments), build
