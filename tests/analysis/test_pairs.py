"""Faulty kernels are reported at their marked lines, and their mended twins are clean.

In a pair, `;` ends a line, `-` starts one that only the faulty kernel has, `+` one that only the
mended kernel has, and `!` marks one that the finding has to name.
"""

from typing import NamedTuple

import pytest

import npusim
from tests.analysis.kernels import ADD_ON, CUBE, DRAIN, FETCH, LEFT, MATMUL, RIGHT, TYPES, mixed
from tests.pto.sync.kernels import Sketch, lines

OPERANDS = f"{CUBE}; {FETCH}; flag MTE2 MTE1; {LEFT}; {RIGHT}; flag MTE1 M"
PUSH = "pto.tpush_to_aiv(%acc : !acc) {split = 1}"
POP = "%got = pto.tpop_from_aic {split = 1} -> !half"
FREE = "pto.tfree_from_aic {split = 1}"
SETUP = "initialize_pipe {dir_mask = 1, slot_size = 4096, slot_num = 2} (c2v_consumer_buf = %i8192 : i32)"
GM_SETUP = SETUP.replace("(", "(gm_slot_buffer = %x : !pto.ptr<f32>, ")
PUSHES, POPS = f"repeat 8 {{; {PUSH}; }}", f"repeat 8 {{; {POP}; {FREE}; }}"
USE = "pto.tadd ins(%got, %got : !half, !half) outs(%got : !half)"
SPIN = """scf.while : () -> () {{; dcci; peek {0} %c{1}{2}
    %no = arith.cmpi eq, %{0}, %i0 : i32; scf.condition(%no); }} do {{; scf.yield; }}"""
FLAGS = """%floats = pto.castptr %words : !pto.ptr<i32> -> !pto.ptr<f32>
    %all = pto.make_tensor_view %floats, shape = [%c8, %c32], strides = [%c32, %c1] : !whole
    %flags = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%c8, %c32] : !whole -> !part;"""
COUNTED = "pto.syncall(%words, %i{} : !pto.ptr<i32>, i32) mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<aiv_only>"
ARRIVE, AWAIT = "pto.set_cross_block <PIPE_V>, 0", "pto.wait_cross_block <PIPE_S>, 0"
NEXT = "%above = arith.addi %block, %c1 : index; %next = arith.remui %above, %c4 : index"


def on_cube(body):
    return f"pto.section.cube {{; {body}; }}"


def piped(cube, vector, setup=SETUP, vector_setup=None):
    """`vector_setup` is what the faulty kernel's vector cores have instead."""
    product = f"pto.aic_{setup}; {OPERANDS}; {MATMUL}; flag M FIX"
    ends = f"+pto.aiv_{setup}; -pto.aiv_{vector_setup or setup}"
    return mixed(f"{product}; {cube}", f"{ends}; {vector}")


def double_buffered(right, wrong):
    """A pipelined `y = x + x`, in which the first stretch of lines that reads `right` is spoilt."""
    half = """wait V MTE2 {n}; load {0} x %j{n}; set MTE2 V {n}; wait MTE2 V {n}; wait MTE3 V {n}
        add {1} {0} {0}; set V MTE2 {n}; set V MTE3 {n}; wait V MTE3 {n}; store {1} y %j{n}; set MTE3 V {n}"""
    flags = "{0} V MTE2 0; {0} V MTE2 1; {0} MTE3 V 0; {0} MTE3 V 1"
    body = f"""tile d 4096; {flags.format("set")}; repeat 4 {{
        %j0 = arith.muli %i, %c2 : index; %j1 = arith.addi %j0, %c1 : index
        {half.format("a", "c", n=0)}; {half.format("b", "d", n=1)}; }}; {flags.format("wait")}"""
    assert right in body
    return body.replace(right, wrong, 1)


def both_blocks(first, second):
    return f"scf.if %first_block {{; {first}; }} else {{; {second}; }}"


class Pair(NamedTuple):
    expected: str
    body: str
    target: str = "a5"
    blocks: int = 1
    rows: int = 8

    def findings(self, left_out):
        kept = [line.strip() for line in self.body.replace("\n", ";").split(";")]
        kept = [line.lstrip("+-") for line in kept if not line.startswith(left_out)]
        body = "\n".join(f"{line[:-1]}  // here" if line.endswith("!") else line for line in kept)
        sketch = Sketch(body, self.target, self.rows)
        sketch.text = TYPES + sketch.text
        marked = {n for n, line in enumerate(sketch.text.splitlines(), 1) if "// here" in line}
        try:
            return sketch.problems(blocks=self.blocks), marked
        except npusim.Error as error:
            return error.findings, marked


# fmt: off
PAIRS = {
    "a long tile is replaced while V reads it": Pair(
        "race error", "fill a; add b a a!; +barrier V; fill a!", "a3", rows=32),
    "a tile that V updates in place is too short": Pair(
        "race error", "-fill a!; -add a a a!", "a3", rows=31),
    "a long tile is updated in place, but not filled twice": Pair(
        "race error", "fill a!; -fill a!; +add a a a; +add a a a", "a3", rows=32),
    "the flag is inside a loop of no trips": Pair(
        "race error", "load a x 0!; repeat 0 {; flag MTE2 V; }; +flag MTE2 V; add b a a!"),
    "L1 is refilled too early": Pair(
        "race error", on_cube(f"{CUBE}; {FETCH}; barrier ALL; {LEFT}!; +flag MTE1 MTE2; {FETCH}!")),
    "L0A is refilled too early": Pair(
        "race error", on_cube(f"{OPERANDS}; {MATMUL}!; +flag M MTE1; barrier MTE1; {LEFT}!"), "a3"),
    "L0C is drained too early": Pair(
        "race error", on_cube(f"{OPERANDS}; {MATMUL}!; +flag M FIX; {DRAIN}!")),
    "small matmuls accumulate back to back": Pair(
        "race warning", on_cube(f"{OPERANDS}; {MATMUL}!; +barrier M; {ADD_ON}!"), "a3"),
    "the first matmul accumulates": Pair(
        "uninitialized warning", on_cube(f"{OPERANDS}; -{ADD_ON}!; +{MATMUL}; flag M FIX; {DRAIN}")),
    "a buffer id is nested": Pair(
        "deadlock error", "get V 0!; +rls V 0; get V 0!; rls V 0; -rls V 0"),
    "the wrong buffer id is released": Pair(
        "deadlock error", "get MTE2 0!; -rls MTE2 1; +rls MTE2 0; get V 0!; rls V 0"),
    "A3 has no buffer ids": Pair("invalid error", "-get V 0!; -rls V 0", "a3"),
    "the second vector core is at 16, not 15": Pair("deadlock error", mixed(
        "pto.set_intra_block <PIPE_FIX>, 0; -pto.set_intra_block <PIPE_FIX>, 15!;"
        "+pto.set_intra_block <PIPE_FIX>, 16", "pto.wait_intra_block <PIPE_V>, 0!")),
    "a signal for the sibling goes to the cube": Pair("deadlock error", mixed("",
        "-pto.sync.set <PIPE_V>, 0!; +pto.sync.set <PIPE_V>, 0 {ffts_mode = 1 : i32};"
        "pto.sync.wait <PIPE_V>, 0!"), "a3"),
    "only one vector core signals": Pair("deadlock error", mixed("pto.sync.wait <PIPE_M>, 0!",
        "-scf.if %first_sub {; pto.sync.set <PIPE_V>, 0!; -}"), blocks=2),
    "a slow sender has nothing to hold it back": Pair("invalid warning", mixed(
        f"{CUBE}; repeat 16 {{; {FETCH}; barrier ALL; pto.sync.set <PIPE_MTE2>, 0!;"
        "+pto.sync.wait <PIPE_MTE2>, 1; }",
        "repeat 16 {; pto.sync.wait <PIPE_V>, 0; +pto.sync.set <PIPE_V>, 1; }")),
    "cube cores alone meet in hardware": Pair(
        "deadlock error", on_cube("hard aic_only!") + "; +pto.section.vector {; +}", "a3"),
    "a soft syncall counts too few cores": Pair("race error",
        f"fill a; flag V MTE3; store a y %block!; -{COUNTED.format(2)}; +{COUNTED.format(4)};"
        f"{NEXT}; load b y %next!", blocks=4),
    "the flush comes after the signal": Pair("race warning", both_blocks(
        f"poke %c0 1!; +dcci; {ARRIVE}; -dcci; {AWAIT}",
        f"{ARRIVE}; {AWAIT}; peek v %c0!"), blocks=2),
    "a polled word is never flushed": Pair(
        "race warning", both_blocks("poke %c0 1!; +dcci", SPIN.format("v", 0, "!")), blocks=2),
    "a polled word is flushed only after the answer": Pair("race warning", both_blocks(
        f"poke %c0 1!; +dcci; {ARRIVE}; {AWAIT}; dcci",
        f"{SPIN.format('v', 0, '!')}; {ARRIVE}; {AWAIT}"),
        blocks=2),
    "a stored flag can overtake its data": Pair("race warning", FLAGS + both_blocks(
        "fill a; flag V MTE3; store a y 0!; +barrier MTE3; pto.tstore ins(%a : !tile) outs(%flags : !part)",
        f"{SPIN.format('v', 0, '')}; load b y 0!; poke %c0 0"), blocks=2),
    "popped slots are never freed": Pair(
        "deadlock error", piped(f"repeat 4 {{; {PUSH}!; }}", f"repeat 4 {{; {POP}!; +{FREE}; }}")),
    "there are more pops than pushes": Pair("deadlock error", piped(
        f"{PUSH}!; +{PUSH}", f"repeat 2 {{; {POP}!; {FREE}; }}")),
    "a slot is used after it is freed": Pair("race error", piped(
        f"repeat 4 {{; {PUSH}!; }}", f"repeat 4 {{; {POP}; -{FREE}; {USE}!; +{FREE}; }}")),
    "a flag has the id of a pipe": Pair("shared-id warning", piped(
        "-pto.wait_intra_block <PIPE_M>, 1!; -pto.wait_intra_block <PIPE_M>, 17;"
        "+pto.wait_intra_block <PIPE_M>, 2; +pto.wait_intra_block <PIPE_M>, 18",
        "-pto.set_intra_block <PIPE_V>, 1; +pto.set_intra_block <PIPE_V>, 2")),
    "a wait takes the other buffer's flag": Pair("deadlock error", double_buffered(
        "set MTE2 V 1; wait MTE2 V 1", "set MTE2 V 1!; -wait MTE2 V 0!; +wait MTE2 V 1")),
    "a set has its pipes swapped": Pair("invalid error", double_buffered(
        "set V MTE3 1", "-set MTE3 V 1!; +set V MTE3 1")),
    "a buffer is refilled without a wait": Pair("invalid error", double_buffered(
        "wait V MTE2 1", "+wait V MTE2 1")),
    "a buffer is handed back before its use": Pair("race error", double_buffered(
        "add d b b; set V MTE2 1", "-set V MTE2 1; add d b b!; +set V MTE2 1")),
    "buffer ids overlap without a hang": Pair("invalid warning",
        "get MTE2 0!; load a x 0; +rls MTE2 0; get V 0!; -rls MTE2 0; add b a a; rls V 0"),
    "a get that does not block is never released": Pair(
        "leftover-flag warning", 'pto.get_buf "PIPE_V", 0, 1!; +rls V 0'),
    "a cross-core id wraps": Pair("invalid warning", mixed(
        "-pto.sync.set <PIPE_FIX>, 17!; +pto.sync.set <PIPE_FIX>, 1", "pto.sync.wait <PIPE_V>, 1"), "a3"),
    "vector 0 is given the id of vector 1": Pair("invalid warning", mixed(
        "pto.set_intra_block <PIPE_FIX>, 1; pto.set_intra_block <PIPE_FIX>, 17",
        "scf.if %first_sub {; -pto.wait_intra_block <PIPE_V>, 17!; +pto.wait_intra_block <PIPE_V>, 1;"
        "} else {; pto.wait_intra_block <PIPE_V>, 17; }")),
    "the scalar pipe sets a cross-core counter": Pair("invalid warning", mixed(
        "-pto.sync.set <PIPE_S>, 1!; +pto.sync.set <PIPE_FIX>, 1", "pto.sync.wait <PIPE_V>, 1"), "a3"),
    "an id changes its mode before it is drained": Pair("invalid warning", mixed("",
        f"pto.sync.set <PIPE_V>, 0 {{ffts_mode = 1 : i32}}!; +{AWAIT}; {ARRIVE}!; {AWAIT}; -{AWAIT}"), "a3"),
    "a flag has an id of a mixed syncall": Pair("shared-id warning", mixed(
        "hard mix!; -pto.sync.wait <PIPE_M>, 12!; +pto.sync.wait <PIPE_M>, 1",
        "-pto.sync.set <PIPE_V>, 12; +pto.sync.set <PIPE_V>, 1; hard mix"), "a3"),
    "an intra-block flag has an id of a syncall": Pair("shared-id warning", mixed(
        "-pto.set_intra_block <PIPE_FIX>, 13; -pto.set_intra_block <PIPE_FIX>, 29; hard mix",
        "hard mix!; -pto.wait_intra_block <PIPE_V>, 13!")),
    "more cores call a soft syncall than it counts": Pair(
        "invalid warning", f"-{COUNTED.format(2)}!; +{COUNTED.format(4)}", blocks=4),
    "the ends of a pipe differ in their slots": Pair("invalid error", piped(
        PUSHES, POPS, GM_SETUP, GM_SETUP.replace("slot_num = 2", "slot_num = 4") + "!"), "a3"),
    "the ends of a pipe differ in their buffer": Pair("deadlock error", piped(
        f"repeat 8 {{; {PUSH}!; }}", f"repeat 8 {{; {POP}!; {FREE}; }}",
        vector_setup=SETUP.replace("8192", "16384"))),
    "a split pipe is freed whole": Pair("invalid error", piped(
        PUSHES, f"repeat 8 {{; {POP}; -{FREE.replace('1', '0')}!; +{FREE}; }}")),
    "a pop is larger than a slot": Pair("out-of-bounds error", piped(
        PUSH, f"-{POP.replace('!half', '!pto.tile_buf<vec, 64x32xf32>')}!; +{POP}; {FREE}")),
    "the last entry is not freed": Pair("unfreed-slot warning", piped(PUSH, f"{POP}!; +{FREE}")),
}
# fmt: on


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_pair(pair):
    assert pair.findings(left_out="-")[0] == []
    findings, marked = pair.findings(left_out="+")
    named = [set(lines(f)) for f in findings if f"{f.kind} {f.severity}" == pair.expected]
    assert sum(marked <= each and len(each - marked) <= 3 for each in named) == 1, findings
    assert len(named) == 1 or pair.expected.startswith("race"), findings  # one for each two lines


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("slot_num = 2", "slot_num = 5", "without waiting"), ("{", "{flag_base = 15, ", "do not fit")],
)
def test_a_pipe_that_the_library_cannot_serve(old, new, words):
    findings, _ = Pair("", piped(PUSHES, POPS, SETUP.replace(old, new))).findings(left_out="+")
    assert any(words in each.message for each in findings)


@pytest.mark.parametrize(
    ("target", "pipe", "want"),
    [
        ("scaling", "FIX", []),
        ("scaling", "MTE1", ["warning"]),
        ("bias", "MTE1", []),
        ("bias", "FIX", ["error"]),
    ],
)
def test_a_race_is_a_warning_where_the_manual_names_another_pipe(target, pipe, want):
    row, copy = "!pto.tile_buf<mat, 1x32xf32>", f"!pto.tile_buf<{target}, 1x32xf32>"
    view = "!pto.partition_tensor_view<1x32xf32>"
    sketch = Sketch(f"""pto.section.cube {{
        %row = pto.alloc_tile addr = %w0 : {row}
        %copy = pto.alloc_tile addr = %w0 : {copy}
        %gm = pto.partition_view %x_all, offsets = [%c0, %c0], sizes = [%c1, %c32] : !whole -> {view}
        pto.tload ins(%gm : {view}) outs(%row : {row})
        flag MTE2 {pipe}
        pto.tmov ins(%row : {row}) outs(%copy : {copy})
    }}""")
    races = [finding for finding in sketch.problems() if finding.kind == "race"]
    assert [finding.severity for finding in races] == want
    assert all(("the manual puts" in each.message) == (target == "scaling") for each in races)
