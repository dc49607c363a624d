"""Kernels to repair, and a check of a repair that uses only the sanitizer."""

import re

import numpy as np

import npusim
from tests.pto.sync.kernels import Sketch

SYNC_OP = re.compile(r"^\s*pto\.(set_flag|wait_flag|barrier|fence|get_buf|rls_buf|mem_bar)")
INPUTS = """peek n32 %c0
%n = arith.index_cast %n32 : i32 to index
peek p32 %c1
%p = arith.cmpi ne, %p32, %i0 : i32
peek q32 %c2
%q = arith.cmpi ne, %q32, %i0 : i32
"""
LOOP = "scf.for %i = %c0 to %n step %c1 {"
SLOTS = """%odd = arith.remui %i, %c2 : index
%odd64 = arith.index_cast %odd : index to i64
%offset = arith.muli %odd64, %w1024 : i64
%address = arith.addi %offset, %w8192 : i64
%slot = pto.alloc_tile addr = %address : !tile"""
"""Names one half of a double buffer as `slot`."""


class Steered(Sketch):
    """`%n` is a trip count, and `%p` and `%q` are conditions. All three come from memory."""

    def __init__(self, body, target="a5"):
        super().__init__(INPUTS + body.replace(";", "\n"), target)

    def inputs(self, n=3, p=1, q=1):
        words = self.words.copy()
        words[:3] = n, p, q
        return self.x.copy(), self.y.copy(), words

    def repair(self, text=None, **inputs):
        return npusim.repair_sync(npusim.loads(text or self.text), *self.inputs(**inputs))

    def assert_right(self, text, trips=range(5), conditions=((1, 1),)):
        """The text neither races nor hangs, leaves no flag up, and gives program order's values."""
        original, repaired = self.load(), npusim.loads(text)
        for n, (p, q) in ((n, each) for n in trips for each in conditions):
            want, got = self.inputs(n, p, q), self.inputs(n, p, q)
            original.run(*want, check=False)
            assert (faults := sync_faults(repaired, got)) == [], (n, p, q, faults)
            assert np.array_equal(got[1], want[1])


def sync_faults(kernel, args, **options):
    result = kernel.run(*args, sanitize=True, sync="explicit", check=False, **options)
    kinds = "race", "deadlock", "invalid", "leftover-flag", "event-collision"
    return [str(each) for each in result.findings if each.kind in kinds]


def without_sync(text):
    return "\n".join(line for line in text.split("\n") if not SYNC_OP.match(line))


def following(text, races):
    """Make the edits that some races' hints ask for."""
    insertions = [each for race in races if race.fix for each in race.fix.insertions]
    lines = []
    for number, old in enumerate(text.split("\n"), 1):
        here = [each for each in insertions if each.before_line == number]
        lines += [each.text for each in here if not each.column]
        lines.append(
            "".join(
                "".join(f" {each.text} " for each in here if each.column == column) + character
                for column, character in enumerate(old, 1)
            )
        )
    return "\n".join(lines)


def brief(ops):
    """Shorten sync ops to the words of a sketch, such as `set MTE2 V 0`."""
    words = (re.findall(r"(?<=pto\.)[a-z]+|(?<=PIPE_)\w+|(?<=ID)\d", op.text) for op in ops)
    return [" ".join(each) for each in words]
