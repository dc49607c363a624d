"""A terse way to write kernels whose point is their sync."""

import re

import numpy as np

from tests.support import line_of, load_text

ROWS, COLS = 8, 32
TILE_BYTES = ROWS * COLS * 4
_HEAD = """
!whole = !pto.tensor_view<?x?xf32>
!part = !pto.partition_tensor_view<{rows}x32xf32>
!tile = !pto.tile_buf<vec, {rows}x32xf32>
module attributes {{pto.target_arch = "{target}"}} {{
func.func @kernel(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %words: !pto.ptr<i32>) attributes {{pto.entry}} {{
{constants}
%one = arith.constant 1.0 : f32
%block_i64 = pto.get_block_idx
%block = arith.index_cast %block_i64 : i64 to index
%sub_i64 = pto.get_subblock_idx
%sub = arith.index_cast %sub_i64 : i64 to index
%first_block = arith.cmpi eq, %block, %c0 : index
%first_sub = arith.cmpi eq, %sub, %c0 : index
%x_all = pto.make_tensor_view %x, shape = [%c4096, %c32], strides = [%c32, %c1] : !whole
%y_all = pto.make_tensor_view %y, shape = [%c4096, %c32], strides = [%c32, %c1] : !whole
"""
_SHORTHANDS = {
    r"load (\w+) (\w) (\S+)": r"@view \2 \3; pto.tload ins(@: !part) outs(%\1 : !tile)",
    r"store (\w+) (\w) (\S+)": r"@view \2 \3; pto.tstore ins(%\1 : !tile) outs(@: !part)",
    r"accumulate (\w+) (\w) (\S+)": r"@view \2 \3; pto.tstore ins(%\1 : !tile) outs(@: !part) {atomicType = #pto<atomic_type atomic_add>}",
    r"tile (\w+) (\d+)": r"%\1 = pto.alloc_tile addr = %w\2 : !tile",
    r"fill (\w+)": r"pto.texpands ins(%one : f32) outs(%\1 : !tile)",
    r"add (\w+) (\w+) (\w+)": r"pto.tadd ins(%\2, %\3 : !tile, !tile) outs(%\1 : !tile)",
    r"(set|wait) (\w+) (\w+) (\d+)": r"pto.\1_flag[<PIPE_\2>, <PIPE_\3>, <EVENT_ID\4>]",
    r"flag (\w+) (\w+)": r"pto.set_flag[<PIPE_\1>, <PIPE_\2>, <EVENT_ID7>]; pto.wait_flag[<PIPE_\1>, <PIPE_\2>, <EVENT_ID7>]",
    r"barrier (\w+)": r"pto.barrier <PIPE_\1>",
    r"(get|rls) (\w+) (\d+)": r'pto.\1_buf "PIPE_\2", \3, 0',
    r"repeat (\d+) \{": r"scf.for %i = %c0 to %c\1 step %c1 {",
    r"poke (\S+) (\d+)": r"pto.store_scalar %i\2, %words[\1] : !pto.ptr<i32>, i32",
    r"peek (\w+) (\S+)": r"%\1 = pto.load_scalar %words[\2] : !pto.ptr<i32> -> i32",
    r"dcci": r'pto.dcci %words "ENTIRE_DATA_CACHE" : !pto.ptr<i32>',
    r"hard (\w+)": r"pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<\1>",
    r"soft (\w+)": r"pto.syncall(%words : !pto.ptr<i32>) mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<\1>",
}


class Sketch:
    """`%cN`, `%wN` and `%iN` are constants; `load a x 2` loads tile a from the third part of x."""

    def __init__(self, body, target="a5", rows=ROWS):
        self.rows, self._views = rows, 0
        tiles = [f"tile {name} {index * rows * COLS * 4}" for index, name in enumerate("abc")]
        lines = [line for short in tiles + body.splitlines() for line in self._expand(short)]
        used = set(re.findall(r"%([cwi])(\d+)\b", "\n".join([*lines, _HEAD])))
        types = {"c": "index", "w": "i64", "i": "i32"}
        constants = [f"%{k}{n} = arith.constant {n} : {types[k]}" for k, n in sorted(used)]
        head = _HEAD.format(target=target, rows=rows, constants="\n".join(constants))
        self.text = "\n".join([head, *lines, "return", "}", "}"])
        self.x = np.random.default_rng(0).integers(1, 99, (64, rows, COLS)).astype(np.float32)
        self.y, self.words = np.zeros_like(self.x), np.zeros(256, np.int32)

    def _expand(self, short):
        short, _, comment = short.strip().partition("  // ")
        for pattern, template in _SHORTHANDS.items():
            if match := re.fullmatch(pattern, short):
                *lines, last = match.expand(template).split("; ")
                if lines and lines[0].startswith("@view"):
                    lines = self._view(*lines[0].split()[1:])
                    last = last.replace("@", f"%part{self._views} ")
                return [*lines, f"{last} // {comment}"]
        return [f"{short} // {comment}"]

    def _view(self, buffer, index):
        self._views += 1
        n, index = self._views, f"%c{index}" if index.isdigit() else index
        return [
            f"%row{n} = arith.muli {index}, %c{self.rows} : index",
            f"%part{n} = pto.partition_view %{buffer}_all, offsets = [%row{n}, %c0], sizes = [%c{self.rows}, %c32] : !whole -> !part",
        ]

    @property
    def args(self):
        return self.x, self.y, self.words

    def load(self, settings=None):
        return load_text(self.text, settings=settings)

    def run(self, settings=None, **options):
        return self.load(settings).run(*self.args, **{"sync": "explicit", "check": False} | options)

    def problems(self, **options):
        """What a checked run finds. A sketch is often terser than `ptoas` allows."""
        findings = self.run(**{"sanitize": True} | options).findings
        return [each for each in findings if each.severity != "note" and each.kind != "illegal"]

    def marked(self, *marks):
        return [line_of(self.text, f"// {mark}") for mark in marks]


def lines(finding):
    return [where.line for where in finding.locations]


def sections(cube, vector):
    return f"pto.section.cube {{\n{cube}\n}}\npto.section.vector {{\n{vector}\n}}"
