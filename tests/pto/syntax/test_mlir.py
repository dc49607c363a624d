"""Valid MLIR that compilers seldom write, and the generic forms that differ from the custom ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npusim
from npusim.isa.pto.syntax.parser import parse
from npusim.isa.pto.syntax.tree import Group, Value
from tests.pto.scalar.kernels import P, put, run, source
from tests.support import load_text

WIDEN = "%r = arith.extsi %n : {} to i64"


def result(body):
    return run(f"{body}\n{put('%r', 0)}")[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = arith.constant - 7 : i64", -7),
        ("%f = arith.constant - 2.5 : f32 %r = arith.fptosi %f : f32 to i64", -2),
        ("%r = arith.constant {x.s = @a::@b, x.d = distinct[0]<42 : i32>} 1 : i64", 1),
        ("%r = arith.constant {x.s = affine_set<(d0) : (d0 - 1 >= 0, d0 <= 9)>} 1 : i64", 1),
        (
            '%v = arith.constant dense<"0x01000000FEFFFFFF"> : vector<2xi32> %n = vector.extract %v[1] : i32 from vector<2xi32>'
            + " "
            + WIDEN.format("i32"),
            -2,
        ),
        (
            '%v = arith.constant dense<"0x0500"> : vector<4xi16> %n = vector.extract %v[3] : i16 from vector<4xi16> '
            + WIDEN.format("i16"),
            5,
        ),
        ("cf.br ^a-b ^a-b: %r = arith.constant 2 : i64", 2),
        ("%a = arith.constant 7 : i4 %n = arith.addi %a, %a : i4 " + WIDEN.format("i4"), -2),
        ("%a = arith.constant 15 : i4 %r = arith.extui %a : i4 to i64", 15),
        (
            f"%a = arith.constant {3 << 60} : i128 %s = arith.constant 100 : i128 %p = arith.muli %a, %a : i128 %q = arith.shrui %p, %s : i128 %r = arith.trunci %q : i128 to i64",
            9 << 20,
        ),
        (
            "%a = index.constant -7 %b = index.floordivs %a, %c2 %r = index.casts %b : index to i64",
            -4,
        ),
        ("%a = index.sizeof %r = index.sub %a, %c4", 60),
        ("%t = index.cmp ult(%c1, %c2) %r = arith.extui %t : i1 to i64", 1),
        (
            '%t = "index.cmp"(%c1, %c2) <{pred = #index<cmp_predicate sgt>}> : (index, index) -> i1 %r = arith.extui %t : i1 to i64',
            0,
        ),
        ("%r = affine.min affine_map<(d0)[s0] -> (8, s0 - d0)>(%c4)[%c9]", 5),
        ("%r = affine.max affine_map<() -> (1, 6, 2)>()", 6),
    ],
)
def test_a_rare_form_has_its_value(body, expected):
    assert result(body) == expected


@given(st.integers(-99, 99), st.integers(-99, 99), st.integers(1, 9))
def test_an_affine_map_follows_mlirs_precedence_and_rounding(a, b, n):
    expression = f"d0 * 2 + -d0 floordiv {n} - s0 ceildiv {n} * 3 + (d0 + s0) mod {n}"
    body = f"%a = index.constant {a} %b = index.constant {b} %r = affine.apply affine_map<(d0)[s0] -> ({expression})>(%a)[%b]"
    assert result(body) == 2 * a + np.floor(-a / n) - np.ceil(b / n) * 3 + (a + b) % n


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("d0 ** 2", "not a list|not an affine"),
        ("d1", "not an affine"),
        ("print(d0)", "not an affine"),
        ("d0 mod 0", "positive divisor"),
        ("d0, d0", "one result"),
    ],
)
def test_a_bad_affine_map_is_refused(expression, message):
    with pytest.raises(npusim.Error, match=message):
        result(f"%r = affine.apply affine_map<(d0) -> ({expression})>(%c1)")


def test_an_alias_may_have_a_dash():
    memory = np.zeros(1, np.int64)
    load_text("!a-b = i64\n" + source(f"%r = arith.constant 2 : !a-b {put('%r', 0)}")).run(memory)
    assert memory[0] == 2


def test_a_block_may_use_what_a_later_one_defines():
    body = """cf.br ^second
    ^first: %r = arith.addi %a, %n : i64
      cf.br ^end
    ^second: %a = arith.constant 2 : i64
      cf.br ^third(%a : i64)
    ^third(%n: i64): cf.br ^first
    ^end:"""
    assert result(body) == 4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "cf.br ^a ^a: %r = arith.addi %x, %x : i64 cf.br ^b ^b: %x = arith.constant 2 : i64",
            "every path",
        ),
        ("%r = arith.addi %x, %x : i64 %x = arith.constant 2 : i64", "not visible"),
    ],
)
def test_a_definition_still_has_to_dominate_its_use(body, message):
    with pytest.raises(npusim.InputError, match=message):
        result(body)


def test_escapes_are_bytes_of_utf8():
    kernel = load_text(source(r'pto.print ins("\C2\B5s é %d", %c3 : index)'))
    assert kernel.run(np.zeros(1, np.int64)).output == "µs é 3"


def test_an_unknown_type_is_refused_with_the_nearest_known():
    with pytest.raises(npusim.UnsupportedError, match=r"unknown type !pto\.tile_buff.*tile_buf'"):
        load_text(source("%t = pto.alloc_tile : !pto.tile_buff<vec, 8x8xf32>"))


def test_an_odd_integer_is_refused_outside_integer_arithmetic():
    with pytest.raises(npusim.UnsupportedError, match="i4"):
        result(
            "%a = arith.constant 1 : i4 %f = arith.sitofp %a : i4 to f32 %r = arith.constant 0 : i64"
        )


def test_a_generic_store_has_its_value_last():
    assert run(f'"pto.store_scalar"(%m, %c1, %c7) : ({P}, index, i64) -> ()') == [0, 7, 0, 0]


def shape(items):
    """Values and clauses in order, without the brackets that have no keyword."""
    found = []
    for item in items:
        if isinstance(item, Group):
            found += [(item.keyword, shape(item.items))] if item.keyword else shape(item.items)
        else:
            found.append(item.name if isinstance(item, Value) else item)
    return found


@pytest.mark.parametrize(
    ("custom", "operands", "attributes"),
    [
        ("pto.stg %c1, %m[%c2]", "%m, %c2, %c1", ""),
        ('pto.dsb "DDR"', "", "mem = #pto.dsb_mem<DDR>"),
        ("pto.cmo.cacheinvalid %m single_cache_line", "%m", ""),
        ("pto.comm.tput(%c0, %c1, buf(%c2, %c3))", "%c0, %c1, %c2, %c3", ""),
        (
            "pto.comm.tgather(%c0, recv(%c1), group(%c2, %c3))",
            "%c0, %c1, %c2, %c3",
            "operandSegmentSizes = array<i32: 1, 1, 0, 2>",
        ),
        (
            "pto.comm.treduce(%c0, %c1, recv(%c2, %c3), group(%c4))",
            "%c0, %c1, %c2, %c3, %c4",
            "operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>",
        ),
        ("pto.tpush_to_aic(%c0) aiv_subblockid(%c1)", "%c0, %c1", ""),
        (
            "pto.tpop_from_aic aiv_subblockid(%c1)",
            "%c1",
            "operandSegmentSizes = array<i32: 0, 0, 1>",
        ),
    ],
)
def test_a_generic_op_gets_the_shape_of_the_custom_one(custom, operands, attributes):
    name = custom.replace("(", " ").split()[0]
    *_, written, generic, _ = parse(
        source(f'{custom}\n"{name}"({operands}) <{{{attributes}}}> : () -> ()'), "k"
    ).walk()
    assert shape(generic.items) == shape(written.items)
