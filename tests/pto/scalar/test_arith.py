"""Each op runs on the scalar unit and on lanes, and both are compared with a reference."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import npusim
from npusim.core.unknown import UNKNOWN
from npusim.isa.pto.arith import integer
from npusim.isa.pto.arith.arrays import as_lanes, lanewise
from npusim.isa.pto.ir.node import Node
from npusim.isa.pto.translate.emit import Translator
from tests.pto.scalar.kernels import P, run
from tests.support import load_text

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MACHINE = load_text("func.func @f() { return }").machine


class Core:
    steps = 0


def both(text, *types):
    """A function of Python numbers that runs `%r = text` as a scalar, and one for columns."""
    parameters = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=False))
    module = load_text(f"func.func @f({parameters}) {{ %r = {text} return %r }}").program.module
    (function,) = module.functions
    translated = Translator(module, MACHINE, "vector", function).function(function)
    op = function.regions[0].operations[0]

    def scalar(*operands):
        with pytest.raises(StopIteration) as stop:
            next(translated(Core(), *operands))
        return stop.value.value

    def lanes(rows):
        arguments = function.regions[0].arguments
        columns = zip(zip(*rows, strict=True), arguments, strict=True)
        arrays = [np.stack([as_lanes(x, value.type) for x in xs]) for xs, value in columns]
        result = lanewise(Node(op, MACHINE, function))(*arrays)
        assert result.dtype == getattr(op.results[0].type, "element", op.results[0].type).dtype
        return result.tolist()

    return scalar, lanes


def agree(text, types, rows, expected):
    scalar, lanes = both(text, *types)
    np.testing.assert_equal([scalar(*row) for row in rows], expected)
    np.testing.assert_equal(lanes(rows), expected)


def signed(number, bits):
    return int.from_bytes((number % 2**bits).to_bytes(bits // 8), signed=True)


def edges(bits):
    top = 2 ** (bits - 1)
    return [-top, -top + 1, -7, -1, 0, 1, 2, 3, 7, top - 1]


SIGNED = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "andi": lambda a, b: a & b,
    "ori": lambda a, b: a | b,
    "xori": lambda a, b: a ^ b,
    "divsi": lambda a, b: math.trunc(Fraction(a, b)),
    "floordivsi": lambda a, b: math.floor(Fraction(a, b)),
    "ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
    "remsi": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "minsi": min,
    "maxsi": max,
    "shli": lambda a, b: a * 2**b,
    "shrsi": lambda a, b: a // 2**b,
}
UNSIGNED = {
    "divui": lambda a, b: a // b,
    "ceildivui": lambda a, b: math.ceil(Fraction(a, b)),
    "remui": lambda a, b: a % b,
    "minui": min,
    "maxui": max,
    "shrui": lambda a, b: a // 2**b,
}


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("name", [*SIGNED, *UNSIGNED])
def test_integer_ops_wrap_at_their_width(name, bits):
    seconds = [0, 1, 5, bits - 1] if name.startswith("sh") else [b for b in edges(bits) if b]
    rows = list(product(edges(bits), seconds))
    exact = [
        SIGNED[name](a, b) if name in SIGNED else UNSIGNED[name](a % 2**bits, b % 2**bits)
        for a, b in rows
    ]
    expected = [signed(number, bits) for number in exact]
    agree(f"arith.{name} %a, %b : i{bits}", [f"i{bits}"] * 2, rows, expected)


@pytest.mark.parametrize("predicate", ["eq", "ne", *map("".join, product("su", integer.ORDERINGS))])
def test_integer_comparisons(predicate):
    rows = list(product(edges(16), repeat=2))
    a, b = np.array(rows, np.int16).view("u2" if predicate[0] == "u" else "i2").T
    expected = getattr(a, f"__{predicate[-2:]}__")(b).tolist()
    agree(f"arith.cmpi {predicate}, %a, %b : i16", ["i16"] * 2, rows, expected)


@pytest.mark.parametrize(
    ("name", "source", "target", "given", "expected"),
    [
        ("arith.extsi", "i8", "i32", [-1, 127], [-1, 127]),
        ("arith.extui", "i8", "i32", [-1, 127], [255, 127]),
        ("arith.extsi", "i1", "i32", [1, 0], [-1, 0]),
        ("arith.extui", "i1", "i32", [1, 0], [1, 0]),
        ("arith.trunci", "i32", "i8", [0x180, 5], [-128, 5]),
        ("arith.trunci", "i32", "i1", [2, 3], [0, 1]),
        ("arith.index_castui", "i32", "index", [-1], [2**32 - 1]),
        ("arith.index_cast", "index", "i32", [2**31], [-(2**31)]),
        ("arith.sitofp", "i32", "f32", [2**24 + 1, -3], [2.0**24, -3.0]),
        ("arith.uitofp", "i8", "f16", [-1], [255.0]),
        ("arith.fptosi", "f32", "i32", [-2.75, 2.75], [-2, 2]),
        ("arith.fptoui", "f32", "i8", [200.5], [-56]),
        ("arith.truncf", "f32", "f16", [2049.0, 1e6], [2048.0, math.inf]),
        ("arith.extf", "f16", "f32", [0.5], [0.5]),
        ("arith.bitcast", "f32", "i32", [-1.0], [signed(0xBF800000, 32)]),
        ("llvm.bitcast", "i16", "f16", [0x3C00], [1.0]),
        ("builtin.unrealized_conversion_cast", "i32", "ui32", [-1], [2**32 - 1]),
    ],
)
def test_casts(name, source, target, given, expected):
    agree(f"{name} %a : {source} to {target}", [source], [(x,) for x in given], expected)


FLOATS = [-math.inf, -2.5, -0.0, 0.0, 0.1, 1.0, 3.0, 60000.0, math.inf, math.nan]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("name", "reference"),
    [("addf", np.add), ("subf", np.subtract), ("mulf", np.multiply), ("divf", np.divide)],
)
def test_float_ops_round_once(name, reference, dtype):
    pairs = np.array(list(product(FLOATS, repeat=2)), dtype)
    type = f"f{8 * pairs.itemsize}"
    agree(f"arith.{name} %a, %b : {type}", [type] * 2, pairs.tolist(), reference(*pairs.T).tolist())


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("arith.maximumf %a, %b", [(-0.0, 0.0), (math.nan, 1.0)], [0.0, math.nan]),
        ("arith.minimumf %a, %b", [(0.0, -0.0), (2.0, 1.0)], [-0.0, 1.0]),
        ("arith.maxnumf %a, %b", [(math.nan, 1.0)], [1.0]),
        ("arith.remf %a, %b", [(-7.0, 2.0)], [-1.0]),
        ("arith.cmpf one, %a, %b", [(math.nan, 1.0), (2.0, 1.0)], [False, True]),
        ("arith.cmpf ult, %a, %b", [(math.nan, 1.0), (2.0, 1.0)], [True, False]),
        ("math.round %a", [(2.5,), (-0.5,)], [3.0, -1.0]),
        ("math.roundeven %a", [(2.5,)], [2.0]),
        ("math.rsqrt %a", [(4.0,), (0.0,)], [0.5, math.inf]),
        ("math.erf %a", [(1.0,)], [float(np.float32(0.8427007929497149))]),
        ("math.fma %a, %b, %c", [(1 + 2.0**-12, 1 + 2.0**-12, -1.0)], [2.0**-11 + 2.0**-24]),
    ],
)
def test_float_corner_cases(text, rows, expected):
    agree(f"{text} : f32", ["f32"] * len(rows[0]), rows, expected)


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("math.ctlz %a", [(0,), (1,), (-1,)], [32, 31, 0]),
        ("math.cttz %a", [(0,), (8,)], [32, 3]),
        ("math.ctpop %a", [(-1,), (5,)], [32, 2]),
        ("math.absi %a", [(-5,), (-(2**31),)], [5, -(2**31)]),
        ("math.ipowi %a, %b", [(-3, 3), (2, 31), (2, -1), (-1, -3)], [-27, -(2**31), 0, -1]),
    ],
)
def test_integer_maths(text, rows, expected):
    agree(f"{text} : i32", ["i32"] * len(rows[0]), rows, expected)


def test_short_vectors_and_extended_results():
    out = np.zeros(4, np.int32)
    load_text("""func.func @f(%out: !pto.ptr<i32>) {
      %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index  %c3 = arith.constant 3 : index
      %v = arith.constant dense<[1.0, 2.0]> : vector<2xf16>
      %first = vector.extract %v[0] : f16 from vector<2xf16>
      %w = vector.broadcast %first : f16 to vector<2xf16>
      %sum = arith.addf %v, %w : vector<2xf16>
      %bits = llvm.bitcast %sum : vector<2xf16> to i32
      pto.store_scalar %bits, %out[%c0] : !pto.ptr<i32>, i32
      %u = llvm.insertelement %first, %sum[%c1 : index] : vector<2xf16>
      %more = llvm.bitcast %u : vector<2xf16> to i32
      pto.store_scalar %more, %out[%c1] : !pto.ptr<i32>, i32
      %m = arith.constant 0xFFFFFFFF : i32
      %low, %high = arith.mului_extended %m, %m : i32
      pto.store_scalar %low, %out[%c2] : !pto.ptr<i32>, i32
      pto.store_scalar %high, %out[%c3] : !pto.ptr<i32>, i32
      return }""").run(out)
    assert out[:2].view(np.float16).tolist() == [2, 3, 2, 1]
    assert out[2:].view(np.uint64).tolist() == [0xFFFFFFFF**2]


@pytest.mark.parametrize(
    ("text", "type"),
    [
        *[(f"arith.{name} %a, %b : i32", "i32") for name in (*SIGNED, *UNSIGNED)],
        ("arith.cmpi ult, %a, %b : i32", "i32"),
        ("arith.select %a, %b, %b : i1", "i1"),
        ("arith.addf %a, %b : f32", "f32"),
    ],
)
def test_an_unknown_value_flows_through(text, type):
    scalar, _ = both(text, type, type)
    assert scalar(UNKNOWN, 1) is UNKNOWN
    assert scalar(1, UNKNOWN) is UNKNOWN


def test_division_by_zero_is_a_fault_at_its_line():
    scalar, _ = both("arith.remui %a, %b : i32", "i32", "i32")
    with pytest.raises(npusim.KernelError, match=r"kernel\.pto:1:\d+: .* by zero"):
        scalar(1, 0)


@pytest.mark.parametrize("constant", ["256 : i8", "1.5 : i32", "dense<[1]> : vector<2xi8>"])
def test_a_constant_must_fit_its_type(constant):
    with pytest.raises(npusim.InputError):
        load_text(f"func.func @f() {{ %c = arith.constant {constant} return }}").run()


NAN = math.nan


@pytest.mark.parametrize(
    ("text", "operands", "expected"),
    [
        ("addi %a, %b overflow<nsw, nuw> : i8", (100, 27), 127),
        ("negi %a : i8", (-128,), -128),
        ("negi %a : i8", (5,), -5),
        ("divi %a, %b signed : i8", (-7, 2), -3),
        ("divi %a, %b unsigned : i8", (-7, 2), 124),
        ("floordiv %a, %b signed : i8", (-7, 2), -4),
        ("ceildiv %a, %b unsigned : i8", (-7, 2), 125),
        ("remi %a, %b signed : i8", (-7, 2), -1),
        ("shr %a, %b signed : i8", (-8, 1), -4),
        ("shr %a, %b unsigned : i8", (-8, 1), 124),
        ("xor %a, %b : i8", (6, 3), 5),
        ("maxi %a, %b unsigned : i8", (-1, 1), -1),
        ("mini %a, %b signed : i8", (-1, 1), -1),
        ("absi %a signed : i8", (-3,), 3),
        ("absi %a unsigned : i8", (-3,), -3),
        ("cmpi lt %a, %b signed : i8", (-1, 1), True),
        ("cmpi lt %a, %b unsigned : i8", (-1, 1), False),
        ("cmpi ne %a, %b signed : i8", (-1, 1), True),
        ("exti %a unsigned : i8 -> i32", (-1,), 255),
        ("index_cast %a signed : i8 -> index", (-1,), -1),
        ("itof %a unsigned : i8 -> f32", (-1,), 255),
        ("cmpf ne %a, %b : f32", (NAN, 1.0), False),
        ("cmpf une %a, %b : f32", (NAN, 1.0), True),
        ("maxf %a, %b fastmath<ninf> : f32", (NAN, 1.0), 1),
        ("maximum %a, %b : f32", (NAN, 1.0), NAN),
        (
            "divf %a, %b {precisionType = #pto<div_precision high_precision>} : f32",
            (1.0, 4.0),
            0.25,
        ),
        ("pow %a, %b : f32, f32 -> f32", (2.0, 3.0), 8),
        ("ftof %a : f32 -> f16", (2051.0,), 2052),
        ("ftof %a round(z) fastmath<nnan> : f32 -> f16", (2051.0,), 2050),
        ("ftof %a : f16 -> f32", (0.5,), 0.5),
        ("ftoi %a signed : f32 -> i32", (-2.5,), -2),
        ("bitcast %a : f32 -> i32", (1.0,), 0x3F800000),
    ],
)
def test_the_pto_spelling_of_scalar_ops(text, operands, expected):
    type = text.rpartition(" : ")[2].split()[0].strip(",")
    agree(f"pto.{text}", [type] * len(operands), [operands], [expected])


def test_a_pto_constant_bounds_a_loop():
    body = f"""%n = pto.constant 3 : index
        scf.for %i = %c0 to %n step %c1 {{
          %v = pto.index_cast %i signed : index -> i64
          pto.store_scalar %v, %m[%i] : {P}, i64
        }}"""
    assert run(body, [9] * 4) == [0, 1, 2, 9]


def test_an_op_whose_meaning_depends_on_a_sign_must_state_one():
    with pytest.raises(npusim.InputError, match="divi needs `signed` or `unsigned`"):
        both("pto.divi %a, %b : i8", "i8", "i8")


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ((1.0, 1.0, 1e-30), 1.0),
        ((1 + 2.0**-30, 1 - 2.0**-30, -1.0), -(2.0**-60)),
        ((1e308, 2.0, -1e308), 1e308),
        ((1e308, 2.0, -math.inf), -math.inf),
        ((-1e308, 4.0, 1.0), -math.inf),
        ((-1.0, 0.0, -0.0), -0.0),
    ],
)
def test_fma_of_f64_rounds_once(operands, expected):
    scalar, lanes = both("math.fma %a, %b, %c : f64", "f64", "f64", "f64")
    with np.errstate(all="ignore"):
        assert repr(scalar(*operands)) == repr(lanes([operands])[0]) == repr(expected)
