"""Each verdict here is also that of ptoas 0.60."""

import re

import pytest

import npusim
from tests.pto.cube.support import ACC, FP4, NZ, ZN, ZZ
from tests.support import EXAMPLES, load_text

LAYOUTS = {"nz": NZ, "zn": ZN, "zz": ZZ, "dn": "blayout=col_major", "c": ACC}
LAYOUTS |= {"sa": f"{ZZ}, fractal=32", "sb": "blayout=col_major, slayout=col_major, fractal=32"}
FP8 = "f8E4M3FN"


def tile(text):
    """Spell out a type such as `mat 16x16xf16 nz`."""
    return f"!pto.tile_buf<{', '.join(LAYOUTS.get(word, word) for word in text.split())}>"


def alloc(text, clauses="", name="t"):
    return f"%{name} = pto.alloc_tile {clauses} : {tile(text)}\n"


def op(name, *operands, attributes=""):
    """A tile op on new tiles, whose last operand is its `outs`. A view is `gm SHAPE`."""
    lines, pairs = "", []
    for index, text in enumerate(operands):
        if isinstance(text, int):
            pairs.append((f"%i{text}", "index"))
        elif text == "scalar":
            pairs.append(("%n1", "i64"))
        elif text.startswith("gm "):
            rows, cols, element = text[3:].split("x")
            whole, part = (
                f"!pto.tensor_view<?x?x{element}>",
                f"!pto.partition_tensor_view<{text[3:]}>",
            )
            shape = f"[%i{rows}, %i{cols}]"
            lines += f"""%p = pto.castptr %n0 : i64 -> !pto.ptr<{element}, gm>
              %w = pto.make_tensor_view %p, shape = {shape}, strides = [%i{cols}, %i1] : {whole}
              %v = pto.partition_view %w, offsets = [%i0, %i0], sizes = {shape} : {whole} -> {part}
            """
            pairs.append(("%v", part))
        else:
            lines += alloc(text, name=f"t{index}")
            pairs.append((f"%t{index}", tile(text)))
    ins, outs = (
        " : ".join(map(", ".join, zip(*each, strict=True))) for each in (pairs[:-1], pairs[-1:])
    )
    if "scalar" in operands:  # It has a type list of its own.
        ins = ", ".join(map(" : ".join, pairs[:-1]))
    return f"{lines}pto.{name} ins({ins}) outs({outs}) {attributes}"


def rename(name, old, new, operands=""):
    return alloc(old) + f"%r = pto.{name} %t{operands} : {tile(old)} -> {tile(new)}"


def micro(name, pointers, rest, more_types=()):
    """A micro-instruction on new pointers, which are spelt as in `f16,l1 f16,l0a`."""
    types = [f"!pto.ptr<{each}>" for each in pointers.split()]
    casts = "".join(f"%p{n} = pto.castptr %n0 : i64 -> {type}\n" for n, type in enumerate(types))
    names = ", ".join(f"%p{n}" for n in range(len(types)))
    types += ["i64"] * rest.count("%n") + list(more_types)
    return f"{casts}pto.{name} {names}, {rest} : {', '.join(types)}"


def product(left="f16", right="f16", k=32, result="acc 16x16xf32 c", name="tmatmul"):
    return op(name, f"left 16x32x{left} nz", f"right {k}x16x{right} zn", result)


def mx(element=FP8, scales="scaling 16x2xf16 sa"):
    operands = f"left 16x64x{element} nz", scales, f"right 64x16x{FP8} zn", "scaling 2x16xf16 sb"
    return op("tmatmul.mx", *operands, "acc 16x16xf32 c")


def to_gm(clauses, target="f16", more_types=()):
    sizes = "%n16, %n16, %n16, %n16, %n0, %n0"
    return micro("mte_l0c_gm", f"f32,l0c {target},gm", f"{sizes}, {clauses}", more_types)


def to_ub(mode, n=32):
    return micro("mte_l0c_ub", "f32,l0c f32,ub", f"%n16, %n{n}, %n16, %n32, dst_mode({mode})")


def text_of(target, body):
    constants = "".join(
        f"%{kind}{number} = arith.constant {number} : {'index' if kind == 'i' else 'i64'}\n"
        for kind, number in sorted(set(re.findall(r"%([in])(\d+)", body)))
    )
    return f"""module attributes {{pto.target_arch = "{target}"}} {{
      func.func @kernel(%x: f32, %h: f16) {{\n{constants}{body}\nreturn }} }}"""


L1, SUMS, ROWS = "mat 32x32xf16 nz", "acc 32x32xf32 c", "vec 32x32xf16"
OPEN = "vec 8x8xf32 valid=?x?"
RESIZE = f"pto.set_validshape %t, %i4, %i{{}} : {tile(OPEN)}"
MAD = "%n16, %n16, %n16"
CASES = [
    ("a3", alloc("vec 8x3xf32"), "each row to be a multiple of 32 bytes, and here it has 12"),
    ("a3", alloc("vec 3x8xf32 dn"), "each column"),
    ("a5", alloc(f"vec 1x16x{FP4}"), None),
    ("a3", alloc("mat 8x16xf16 nz"), "whole boxes of 16x16"),
    ("a3", alloc("vec 8x16xf16 nz"), None),
    ("a3", alloc("right 16x16xi8 zn"), "whole boxes of 32x16"),
    ("a3", alloc("vec 8x8xf32 fractal=256"), "fractal=32, 512 or 1024"),
    ("a3", alloc(OPEN, "valid_row = %i4"), "needs a valid_col"),
    ("a3", alloc("vec 8x8xf32", "valid_row = %i4"), "takes no valid_row"),
    ("a3", alloc(SUMS, "addr = %n256"), "multiple of 512"),
    ("a3", f"%m = pto.alloc_multi_tile : !pto.multi_tile_buf<{tile(ROWS)}, count=17>", "16 slots"),
    ("a3", alloc(OPEN, "valid_row = %i8 valid_col = %i8") + RESIZE.format(8), None),
    ("a3", alloc(OPEN, "valid_row = %i8 valid_col = %i8") + RESIZE.format(9), "from 0 to 8"),
    ("a3", rename("subview", L1, "mat 16x16xf16 nz", "[%i16, %i0] sizes [16, 16]"), None),
    ("a3", rename("subview", L1, "mat 16x16xf16 nz", "[%i8, %i0] sizes [16, 16]"), "an offset"),
    ("a3", rename("subview", ROWS, "vec 8x16xf16", "[%i0, %i0] sizes [4, 16]"), "sizes 4x16"),
    ("a3", rename("subview", ROWS, "vec 8x16xi16", "[%i0, %i0] sizes [8, 16]"), "element type"),
    ("a3", rename("treshape", ROWS, "vec 16x32xf32"), None),
    ("a3", rename("treshape", ROWS, "vec 16x32xf16"), "1024 bytes of 2048"),
    ("a3", rename("treshape", ROWS, "vec 32x32xf16 nz"), "fractal boxes"),
    ("a3", rename("bitcast", ROWS, "vec 32x32xi8"), None),
    ("a3", rename("bitcast", ROWS, "vec 32x32xf32"), "cannot widen"),
    ("a3", rename("bitcast", ROWS, "vec 16x64xi16"), "only the element type"),
    ("a5", op("tload", f"gm 32x32x{FP8}", f"vec 32x32x{FP8}"), None),
    ("a3", op("tload", f"gm 32x32x{FP8}", f"vec 32x32x{FP8}"), "holds e4m3"),
    ("a3", op("tload", "gm 32x32xf16", "left 32x32xf16 zz"), "in UB or L1"),
    ("a5", op("tload", "gm 32x32xf16", "vec 32x32xf16 zn"), "slayout=none_box or"),
    ("a5", op("tload", "gm 8x8xi64", "vec 8x8xi64 pad=2"), "only with zeros"),
    ("a3", op("tstore", L1, "gm 32x32xf16"), None),
    ("a5", op("tstore", L1, "gm 32x32xf16"), "from L1 to GM"),
    ("a3", op("tstore", ROWS, "gm 16x32xf16"), "to a view of 16x32"),
    ("a3", op("tstore", SUMS, "gm 32x32xi8"), "without quantisation"),
    ("a3", op("tstore", SUMS, "scalar", "gm 32x32xf16"), "with quantisation"),
    ("a5", op("tstore", SUMS, "scalar", "gm 32x32xf16"), None),
    ("a3", op("tmov", "vec 32x32xf16 nz", L1), "from UB to L1"),
    ("a5", op("tmov", "vec 32x32xf16 nz", L1), None),
    ("a3", op("tmov", ROWS, "vec 16x32xf16"), "one shape"),
    ("a5", op("tmov", L1, "left 16x32xf16 nz"), "one shape"),
    ("a3", op("tmov", SUMS, f"{L1} fractal=1024"), "fractal=512"),
    ("a3", op("textract", L1, 16, 0, "left 16x32xf16 nz"), None),
    ("a3", op("textract", L1, 16, 0, "right 16x32xf16 nz"), "slayout=col_major"),
    ("a3", op("textract", L1, 16, 0, "left 32x32xf16 zz"), "first row to be from 0 to 0"),
    ("a3", op("textract", "vec 8x8xi32", 0, 0, "vec 4x8xi32"), "to hold i8"),
    ("a3", op("textract", SUMS, 0, 0, "mat 32x32xf32 nz"), "cannot make f32"),
    ("a5", op("textract", SUMS, 0, 0, "mat 32x32xf32 nz"), None),
    ("a5", op("textract", SUMS, 0, 0, "vec 32x32xf32 nz"), "slayout=none_box"),
    ("a5", op("tinsert", SUMS, 0, 0, "vec 32x32xf32 nz"), None),
    ("a5", op("tinsert", ROWS, 0, 0, "vec 32x32xf16 nz"), "slayout=none_box"),
    ("a5", op("tinsert", ROWS, 1, 0, ROWS), "first row"),
    ("a3", product(), None),
    ("a3", product(right="bf16"), "to hold f16"),
    ("a3", product(k=16), "cannot multiply 16x32 by 16x16"),
    ("a3", product(FP8, FP8), "holds e4m3"),
    ("a5", product(FP8, "f8E5M2"), None),
    ("a5", product(result="acc 16x16xf32"), "blayout=col_major"),
    ("a3", product(name="tgemv"), "valid shape 1x32"),
    ("a5", mx(), None),
    ("a3", mx(), "does not exist"),
    ("a5", mx("f8E4M3"), "f8E4M3FN rather than"),
    ("a5", mx(scales="scaling 16x4xf16 sa"), "shape 16x2"),
    ("a5", micro("mad", "f32,l0a f32,l0b f32,l0c", f"{MAD} tf32_mode(round_even)"), None),
    ("a5", micro("mad", "f16,l0a f16,l0b f32,l0c", f"{MAD} tf32_mode(round_even)"), "only for f32"),
    ("a5", micro("mad", "i8,l0a i8,l0b i32,l0c", f"{MAD} sat"), "only for floats"),
    ("a5", micro("mad_mx", "f16,l0a f16,l0b f32,l0c", MAD), "FP8 or FP4"),
    ("a5", micro("mad_bias", "f16,l0a f16,l0b f32,l0c f16,bt", MAD), "bias of f32"),
    ("a5", micro("mte_l1_l0a", "f16,l1 f16,l0a", "%n0, %n0, %n1, %n1, %n1, %n1"), None),
    ("a5", micro("mte_l1_l0a", "f16,l1 f16,l0a", "%n0, %n0, %n0, %n1, %n1, %n1"), "m_step"),
    ("a5", micro("mte_l1_l0a", "f16,l1 f16,l0a", "%n0, %n0, %n1, %n256, %n1, %n1"), "k_step"),
    ("a5", micro("mte_l1_l0a_mx", "ui16,l1 i8,l0a", "%n16, %n64, %n0, %n0"), "cannot copy u16"),
    ("a5", micro("mte_l1_bt", "f32,l1 i32,bt", "%n1 nburst(%n1, %n0, %n0)"), "i32 of f32"),
    ("a5", micro("mte_gm_ub", "f16,gm f32,ub", "%n0, %n32 nburst(%n1, %n0, %n0)"), "cannot copy"),
    ("a5", to_gm("pre_quant(%x, mode = qf322f16_pre_scalar), nz2nd", more_types=["f32"]), None),
    ("a5", to_gm("pre_quant(%x, mode = deqf16_scalar), nz2nd", more_types=["f32"]), "f16 of f32"),
    ("a5", to_gm("pre_quant(%n1, mode = qf322f16_pre_scalar), nz2nd"), "to hold f16, bf16, f32"),
    ("a5", to_gm("pre_relu(mode = normal_relu, clip = %h), nz2nd", more_types=["f16"]), None),
    ("a5", to_gm("pre_relu(mode = normal_relu, clip = %x), nz2nd", more_types=["f32"]), "limit"),
    ("a5", to_gm("pre_relu(%x, mode = normal_relu), nz2nd", more_types=["f32"]), "no slope"),
    ("a5", to_gm("pre_relu(mode = pwl), nz2nd"), "piecewise-linear"),
    ("a5", to_gm("nz2nz"), "only f32"),
    ("a5", to_gm("unit_flag(check_only), nz2dn(%n2)"), "unit flag"),
    ("a5", to_ub("split_n"), None),
    ("a5", to_ub("split_n", n=16), "multiple of 32"),
    ("a5", to_ub("%n2"), "vector core"),
]


@pytest.mark.parametrize(("target", "body", "reason"), CASES, ids=range(len(CASES)))
def test_check_refuses_what_ptoas_refuses(target, body, reason):
    findings = load_text(text_of(target, body)).check()
    errors = [each.message for each in findings if each.severity == "error"]
    assert any(reason in each for each in errors) if reason else not errors, errors


@pytest.mark.parametrize(
    "path", sorted((EXAMPLES / "pto").glob("*.pto")), ids=lambda path: path.stem
)
def test_every_example_is_legal(path):
    assert [each for each in npusim.load(path).check() if each.severity != "note"] == []
