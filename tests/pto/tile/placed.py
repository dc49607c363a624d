"""Writes kernels of a few tile ops on tiles whose addresses matter."""

import numpy as np

from tests.support import Builder, load_text

DTYPES = {"f32": "f4", "f16": "f2", "i32": "i4", "i16": "i2", "i8": "i1", "ui8": "u1", "ui16": "u2"}
COLUMN = "blayout=col_major"


def kernel(target, op, *operands, attributes="", outs=1, builder=None):
    """One op on `%t0`, `%t1`... A tile is `8x64xf32`, then any `@address` and `, more fields`."""
    k = Builder(target, **(builder or {}))
    names = [f"t{index}" for index in range(len(operands))]
    for index, (name, operand) in enumerate(zip(names, operands, strict=True)):
        if "x" not in operand:
            k.scalar(name, "3.0" if operand[0] == "f" else "3", operand)
            continue
        head, _, extra = operand.partition(", ")
        shape, _, address = head.partition("@")
        rows, cols, element = shape.split("x")
        place = int(address) if address else 32768 * index + 16384
        k.tile(name, (int(rows), int(cols)), np.dtype(DTYPES[element]), extra=extra, address=place)
    k.op(op, names[:-outs], names[-outs:], attributes)
    return k


def findings(k, **options):
    """A run's errors and warnings."""
    return [each for each in k.run(check=False, **options).findings if each.severity != "note"]


def kinds(k, **options):
    return [each.kind for each in findings(k, **options)]


def refusals(k):
    """What `check` says that ptoas refuses."""
    return [each.message for each in load_text(k.text).check() if each.kind == "illegal"]
