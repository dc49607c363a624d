"""Runs one tile op on arrays."""

from typing import NamedTuple

import numpy as np

from tests.support import ELEMENTS, Builder

TILELIB = {"attributes": "pto.kernel"}
UNTOUCHED = 77


class In(NamedTuple):
    """An array in a tile with more fields in its type, and perhaps with room to spare."""

    array: np.ndarray
    extra: str = ""
    room: tuple | None = None


class Out(NamedTuple):
    """A result whose valid region has this shape."""

    shape: tuple
    dtype: type
    extra: str = ""
    room: tuple | None = None


def random(shape, dtype, low=-8, high=8, seed=0):
    rng = np.random.default_rng(seed)
    draw = rng.integers if np.issubdtype(dtype, np.integer) else rng.uniform
    return draw(low, high, shape).astype(dtype)


def _room(shape, extra, room):
    """A row-major tile has spare columns, and so a pitch that differs from its valid width."""
    rows, cols = shape
    if room:
        return room, ", ".join(filter(None, [f"valid={rows}x{cols}", extra]))
    if "col_major" in extra:
        return (-(-rows // 32) * 32, cols), f"valid={rows}x{cols}, {extra}"
    return (rows, -(-cols // 32) * 32), ", ".join(filter(None, [f"valid={rows}x{cols}", extra]))


def build(name, ins, outs, attributes="", target="a5", builder=None):
    """A kernel of one op, and the arrays that its results land in. NumPy scalars stay scalars."""
    kernel = Builder(target, **(builder or {}))
    for index, operand in enumerate(ins):
        if isinstance(operand, np.generic):
            kernel.scalar(f"in{index}", operand.item(), ELEMENTS[operand.dtype.name].lstrip("u"))
            continue
        array, extra, room = operand if isinstance(operand, In) else In(operand)
        shape, extra = _room(array.shape, extra, room)
        kernel.load(f"in{index}", np.ascontiguousarray(array), shape, extra=extra)
    for index, out in enumerate(outs):
        shape, extra = _room(out.shape, out.extra, out.room)
        kernel.load(f"out{index}", np.full(out.shape, UNTOUCHED, out.dtype), shape, extra=extra)
    names = [
        [f"{side}{n}" for n in range(len(each))] for side, each in (("in", ins), ("out", outs))
    ]
    kernel.op(name, *names, attributes)
    return kernel, [kernel.store(f"out{n}", out.shape, out.dtype) for n, out in enumerate(outs)]


def run(name, ins, outs, attributes="", warns=(), **keywords):
    """The op's results, which must be the same in timing mode, with only the warnings `warns`."""
    single = isinstance(outs, Out)
    kernel, results = build(name, ins, [outs] if single else outs, attributes, **keywords)
    kernel.run()
    functional = [result.copy() for result in results]
    for result in results:
        result[...] = 0
    findings = kernel.run(timing=True, sanitize=True).findings
    assert [finding.kind for finding in findings if finding.severity != "note"] == list(warns), (
        findings
    )
    assert [a.tobytes() for a in results] == [a.tobytes() for a in functional]
    return results[0] if single else results


def like(array):
    return Out(array.shape, array.dtype)
