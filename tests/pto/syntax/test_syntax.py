import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npusim.base.errors import InputError, KernelError, LimitError
from npusim.isa.numerics.formats import FORMATS
from npusim.isa.pto.syntax.parser import parse
from npusim.isa.pto.syntax.tree import Group, Value
from npusim.isa.pto.syntax.types import (
    ArrayType,
    MemRefType,
    MultiTileType,
    OtherType,
    PointerType,
    TileType,
    VectorType,
    ViewType,
)
from tests.support import line_of

F16, F32, I1, I32, I64 = (FORMATS[name] for name in ("f16", "f32", "i1", "i32", "i64"))
TILE = TileType("ub", F32, 16, 64, 16, 64)
TYPES = {
    "index": I64,
    "si32": I32,
    "ui8": FORMATS["u8"],
    "!pto.ptr<f32>": PointerType(F32),
    "!pto.ptr<f16 , vec>": PointerType(F16, "ub"),
    "!pto.ptr<vector<2xf16> , gm>": PointerType(F16, "gm", 2),
    "!pto.tensor_view<?x?xf32>": ViewType(F32, (None, None)),
    "!pto.partition_tensor_view<8 x 128 x f32>": ViewType(F32, (8, 128)),
    "!pto.tile_buf<vec , 16x64xf32>": TILE,
    "!pto.tile_buf<loc=vec , dtype=f32 , rows=16 , cols=64 , v_row=16 , v_col=64 , "
    "blayout=row_major , slayout=none_box , fractal=512 , pad=0>": TILE,
    "!pto.tile_buf<acc , 16x32xf32 , valid=?x8 , blayout=col_major , slayout=row_major , "
    "fractal=1024 , pad=3>": TileType(
        "l0c", F32, 16, 32, None, 8, "col_major", "row_major", 1024, "min"
    ),
    "!pto.multi_tile_buf<vec , 16x64xf32 , count=2>": MultiTileType(TILE, 2),
    "!pto.multi_tile_buf<!pto.tile_buf<vec , 16x64xf32> , count=3>": MultiTileType(TILE, 3),
    "!pto.vreg<64xf32>": VectorType("pto.vreg", F32, 64),
    "!pto.mask<b32>": OtherType("pto.mask", ("b32",)),
    "!pto.local_array<2x3xi32>": ArrayType(I32, (2, 3)),
    "!pto.struct<i32 , !pto.struct<f16>>": OtherType(
        "pto.struct", (I32, OtherType("pto.struct", (F16,)))
    ),
    "memref<4x?xf32 , strided<[8 , 1] , offset: ?> , #pto.address_space<mat>>": MemRefType(
        F32, (4, None), "l1", (8, 1), None
    ),
}


def body(text, parameters="%a: i32, %b: i32"):
    module = parse(f"func.func @f({parameters}) {{\n{text}\n}}", "k.pto")
    return module.regions[0].operations[0].regions[0].operations


def plain(item):
    if isinstance(item, Group):
        return item.keyword, [plain(each) for each in item.items]
    return item.name if isinstance(item, Value) else item


def shape(op):
    regions = [([a.type for a in r.arguments], [*map(shape, r.operations)]) for r in op.regions]
    types = [result.type for result in op.results]
    return op.name, types, [*map(plain, op.items)], op.attributes, regions


# Each strategy gives (text with a space wherever a line may break, what it should read as).
def joined(parts):
    return " , ".join(text for text, _ in parts), [meaning for _, meaning in parts]


def clause(keyword, brackets, parts):
    text, items = joined(parts)
    return f"{keyword or ''} {brackets[0]} {text} {brackets[1]}", (keyword, items)


words = st.sampled_from(
    [
        *[(text, "V") for text in ('"V"', "<V>", "#pto.pipe<V>", "#pto<pipe V>")],
        *[("nd2nz", "nd2nz"), ("@g", "@g"), ("-3", -3), ("0x10", 16), ("2.5e1", 25.0)],
        *[('"a // b"', "a // b"), ("%a", "%a"), ("%b", "%b"), ("key = %a", ("key", ["%a"]))],
    ]
)
items = st.recursive(
    words,
    lambda inner: st.builds(
        clause,
        st.sampled_from(["ins", "loop", None]),
        st.sampled_from(["()", "[]"]),
        st.lists(inner, max_size=3),
    ),
    max_leaves=6,
)
attributes = st.dictionaries(
    st.sampled_from(["mode", "pto.mark", "n"]),
    st.sampled_from(
        [
            *[("", True), ("= false", False), ("= 4 : i8", 4), ('= "x"', "x")],
            *[("= array<i32: 1 , 2>", [1, 2]), ("= [ 1 , { k } ]", [1, {"k": True}])],
            ("= #pto.x<a = b , c = d>", {"a": "b", "c": "d"}),
        ]
    ),
)
operations = st.tuples(
    st.lists(items, max_size=4), attributes, st.lists(st.sampled_from(list(TYPES)), max_size=2)
)
gaps = st.sampled_from([" ", "\n", "\r\n\t", '  // 注释 %x = } > "\n'])


@given(st.lists(operations, min_size=1, max_size=4), st.lists(gaps, min_size=1, max_size=7))
def test_random_ops_read_the_same_however_they_are_wrapped(ops, spacing):
    lines, expected = [], []
    for number, (parts, named, types) in enumerate(ops):
        operands, meant = joined(parts)
        results = " , ".join(f"%r{number}_{index}" for index in range(len(types)))
        entries = " , ".join(f"{key} {text}" for key, (text, _) in named.items())
        line = f"pto.op.n{number} {operands}" + (f" {{ {entries} }}" if named else "")
        lines.append(f"{results} = {line} : i32 -> {' , '.join(types)}" if types else line)
        values = {key: value for key, (_, value) in named.items()}
        expected.append((f"pto.op.n{number}", [TYPES[t] for t in types], meant, values, []))
    pieces = " ".join(lines).replace("a // b", "a\0//\0b").split()
    text = "".join(piece + spacing[n % len(spacing)] for n, piece in enumerate(pieces))
    assert [*map(shape, body(text.replace("\0", " ")))] == expected


@pytest.mark.parametrize(
    ("custom", "generic"),
    [
        (
            "pto.tadd ins(%a, %b : i32, i32) outs(%a : i32)",
            '"pto.tadd"(%a, %b, %a) : (i32, i32, i32) -> ()',
        ),
        (
            "pto.tmov ins(%a : i32, %a : i32) outs(%b : i32)",
            '"pto.tmov"(%a, %b, %a) <{operandSegmentSizes = array<i32: 1, 1, 0, 1>}>'
            " : (i32, i32, i32) -> ()",
        ),
        (
            "%t = pto.alloc_tile valid_col = %b : !pto.tile_buf<vec, 8x8xf32>",
            '%t = "pto.alloc_tile"(%b) {operandSegmentSizes = array<i32: 0, 0, 1>}'
            " : (i32) -> !pto.tile_buf<vec, 8x8xf32>",
        ),
        (
            "%c = arith.cmpi ult, %a, %b : i32",
            '%c = "arith.cmpi"(%a, %b) <{predicate = 6 : i64}> : (i32, i32) -> i1',
        ),
        (
            "%r = scf.for %i = %a to %b step %a iter_args(%x = %b) -> (i32) : i32 {"
            " scf.yield %x : i32 }",
            '%r = "scf.for"(%a, %b, %a, %b) ({ ^bb0(%i: i32, %x: i32): "scf.yield"(%x) : (i32) -> ()'
            " }) : (i32, i32, i32, i32) -> i32",
        ),
        (
            "pto.barrier <PIPE_V>",
            '"pto.barrier"() <{pipe = #pto.pipe<PIPE_V>}> : () -> ()',
        ),
    ],
)
def test_generic_syntax_reads_like_custom_syntax(custom, generic):
    assert shape(body(generic)[0]) == shape(body(custom)[0])


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("%r = pto.get_block_idx", [I64]),
        ("%r:2 = pto.get_validshape %a : !pto.tile_buf<vec, 8x8xf32>", [I64, I64]),
        ("%r = pto.tgetval ins(%a, %b : i32, index) outs : f32", [F32]),
        ("%r = arith.select %a, %a, %b : i1, i32", [I32]),
        ("%r = arith.cmpf olt, %a, %b : vector<2xf16>", [VectorType("vector", I1, 2)]),
        ("%r = arith.extsi %a : i32 to i64", [I64]),
        ("%r, %s = arith.mului_extended %a, %b : i32", [I32, I32]),
        ("%r = memref.load %a[%b] : memref<4xf16>", [F16]),
        ("%r = pto.addptr %a, %b : <f32, ub> -> <f32, ub>", [PointerType(F32, "ub")]),
        ("%r = pto.x %a, n(%b) : i32, nd2nz, n i32, m(i64, i64) -> f16", [F16]),
    ],
)
def test_result_types(text, types):
    assert [result.type for result in body(text)[0].results] == types


def test_numbered_results_are_told_apart():
    pair, use = body("%p:2 = pto.x : i32, f32  pto.y %p#1, %p#0, %p")
    assert use.operands == [pair.results[1], pair.results[0], pair.results[0]]


def test_aliases_and_locations():
    text = """\ufeff!tile = !pto.tile_buf<vec, 16x64xf32>
    #here = loc("model.py":12:3)
    module { module @inner { func.func @f(%t: !pto.multi_tile_buf<!tile, count=2> loc(#here)) {
      %x = pto.alloc_tile : !tile loc(#later)
      return loc(unknown) } } }
    #later = loc("scaled"(#here))"""
    *_, function, alloc, end = parse(text, "k.pto").walk()
    assert function.regions[0].arguments[0].type == MultiTileType(TILE, 2)
    assert alloc.results[0].type == TILE
    place = alloc.location
    assert (place.line, place.column, place.length, place.origin) == (4, 12, 14, "model.py:12:3")
    assert end.location.origin is None


def test_hexadecimal_floats_are_bit_patterns():
    ops = body("%x = arith.constant 0xFF800000 : f32  %y = arith.constant 0x3C00 : f16")
    assert [op.attributes["value"] for op in ops] == [-math.inf, 1.0]


CUBE = "pto.section.cube { %v = arith.addi %a, %b : i32\n scf.for %i = %a to %b step %a { } }"


@pytest.mark.parametrize(
    ("use", "defined"),
    [
        ("pto.section.vector { pto.use %v }", "%v ="),
        ("pto.section.cube { pto.use %v }", "%v ="),
        ("pto.use %v", "%v ="),
        ("pto.section.vector { pto.use %i }", "%i ="),
        ("%r = scf.for %j = %a to %b step %a iter_args(%use = %v) -> i32 { }", "%v ="),
    ],
)
@pytest.mark.parametrize("use_first", [False, True])
def test_a_value_cannot_leave_its_section(use, defined, use_first):
    text = f"{use}\n{CUBE}" if use_first else f"{CUBE}\n{use}"
    with pytest.raises(KernelError) as caught:
        body(text)
    (finding,) = caught.value.findings
    assert finding.kind == "invalid"
    lines = [place.line - 1 for place in finding.locations]
    assert lines == [line_of(text, "use"), line_of(text, defined)]


@pytest.mark.parametrize(
    ("text", "token", "message"),
    [
        ("pto.x %a, %missing", "%missing", "not defined"),
        ("scf.if %a { %v = pto.x : i32 } pto.y %v", "%v", "not visible"),
        ("%a = pto.x : i32", "pto.x", "twice"),
        ("%v = pto.x %a", "pto.x", "result type"),
        ("pto.x ins(%a : i32 pto.y", "pto.y", "expected ')'"),
        ("%v = pto.x : !pto.ptr<f23x>", "!pto.ptr<f23x>", "element type"),
        ("%v = pto.x : !pto.tile_buf<vex, 8x8xf32>", "!pto.tile_buf<vex, 8x8xf32>", "'vec'"),
        ("%v = pto.x : !t", "!t", "alias"),
        ('pto.x "open', '"open', "does not end"),
        ("pto.x %a，%b", "，", "expected"),
    ],
)
def test_errors_point_at_their_token(text, token, message):
    with pytest.raises(InputError) as caught:
        body(text)
    place = caught.value.findings[0].locations[0]
    assert (place.line, place.column, place.length) == (2, text.rindex(token) + 1, len(token))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "text", ["scf.if %a {" * 500, "pto.x " + "(" * 500, "pto.x {a = " + "[" * 500]
)
def test_nesting_is_limited(text):
    with pytest.raises(LimitError):
        body(text)


def test_aliases_cannot_grow_without_bound():
    lines = ["!t0 = i32", *(f"!t{n + 1} = !pto.struct<{f'!t{n},' * 9}i8>" for n in range(40))]
    with pytest.raises(LimitError):
        parse("\n".join(lines), "k.pto")
