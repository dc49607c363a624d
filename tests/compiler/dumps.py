"""Writes kernels, and the dumps that a compiler might print of them."""

import textwrap
from pathlib import Path

import numpy as np

VIEW = "!pto.partition_tensor_view<8x64xf32>"
TILE = "!pto.tile_buf<vec, 8x64xf32>"


def flag(source, target):
    return [
        f"pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID0>]"
        for verb in ("set", "wait")
    ]


def function(name="k", *, op="tsub", sync=False, at=None, extra=(), marks="pto.entry"):
    """`z = x - y`, or another op. `at` gives the addresses of its three tiles."""
    lines = [f"%at{n} = arith.constant {address} : i64" for n, address in enumerate(at or ())]
    lines += [f"%{n} = pto.alloc_tile {f'addr = %at{n} ' if at else ''}: {TILE}" for n in range(3)]
    lines += [f"pto.tload ins(%arg{n} : {VIEW}) outs(%{n} : {TILE})" for n in range(2)]
    lines += flag("MTE2", "V") * sync
    lines += [f"pto.{op} ins(%0, %1 : {TILE}, {TILE}) outs(%2 : {TILE})", *extra]
    lines += flag("V", "MTE3") * sync
    lines += [f"pto.tstore ins(%2 : {TILE}) outs(%arg2 : {VIEW})", "return"]
    head = (
        f"func.func @{name}(%arg0: {VIEW}, %arg1: {VIEW}, %arg2: {VIEW}) attributes {{{marks}}} {{"
    )
    return block(head, *lines)


def scaled(factor):
    """The lines that multiply the result."""
    return [
        f"%factor = arith.constant {factor!r} : f32",
        f"pto.tmuls ins(%2, %factor : {TILE}, f32) outs(%2 : {TILE})",
    ]


def block(head, *parts):
    return "\n".join([head, textwrap.indent("\n".join(parts), "  "), "}"])


def module(*parts, attributes='pto.target_arch = "a5"'):
    return block(f"module attributes {{{attributes}}} {{", *parts)


def without(text, fragment):
    return "\n".join(line for line in text.splitlines() if fragment not in line)


def after(name, text, rest=""):
    return f"// -----// IR Dump After SomePass ({name}){rest} //----- //\n{text}\n\n"


def write(folder, *stages, name="dump.txt"):
    """Each stage is a pass's name and its IR, or some text."""
    path = folder / name
    path.write_text("".join(each if isinstance(each, str) else after(*each) for each in stages))
    return path


def arrays():
    x, y = np.random.default_rng(0).standard_normal((2, 8, 64), np.float32)
    return x, y, np.zeros_like(x)


def line_at(location):
    """The line of its file that a location names."""
    return Path(location.path).read_text().splitlines()[location.line - 1]
