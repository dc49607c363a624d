"""One registry holds every op, and its facts."""

import linecache
from pathlib import Path

import numpy as np
import pytest

import npusim
from npusim.core.work.aicore import TileWork
from npusim.core.work.vector import Instruction, VectorWork
from npusim.isa.pto.ir.facts import Facts, by_target
from npusim.isa.pto.ops.tile import elementwise
from npusim.isa.pto.ops.vector.micro import arithmetic
from npusim.isa.pto.translate import emit
from npusim.isa.pto.translate.entry import find_roles
from npusim.isa.pto.translate.registry import FAMILIES, OpTable, definitions, lookup, merged
from npusim.isa.pto.translators import translator
from npusim.isa.pto.vecscope import body
from npusim.pipes.aicore.cost import Costs
from tests.pto.tile import kernels as tile
from tests.pto.vector.kernels import apply
from tests.support import add_kernel, load_text

MACHINES = {name: npusim.load_machine(name) for name in ("a3", "a5")}
X = np.ones((1, 64), np.float32)


def test_a_name_cannot_be_defined_twice():
    first, second = OpTable(), OpTable()
    first.value("pto.x")(print)
    first.instruction("pto.x")(print)  # another context
    with pytest.raises(ValueError, match=r"pto\.x is defined twice"):
        first.issue("pto.x")(print)
    second.value("pto.x")(print)
    with pytest.raises(ValueError, match=r"pto\.x is defined twice"):
        merged([first, second])


def test_a_rows_facts_come_before_the_decorators_and_the_tables():
    ops = OpTable(pipe="V", price="simple", pure=True)
    row = Facts("x", price=by_target(a3="add", a5="exp"))
    ops.issue({"pto.x": row}, pipe="S", price="log")(print)
    facts = ops.definitions["function", "pto.x"].facts
    assert facts.on(MACHINES["a3"]) == Facts("x", price="add", pipe="S", pure=True)
    assert facts.on(MACHINES["a5"]).price == "exp"


def test_a_search_for_an_ops_full_name_finds_it():
    folder = Path(npusim.__file__).parent / "isa" / "pto"
    source = "".join(path.read_text() for path in folder.rglob("*.py"))
    names = {name for context in FAMILIES for name, _ in definitions(context)}
    assert len(names) > 600
    assert sorted(name for name in names if f'"{name}"' not in source) == []


def test_every_vector_instruction_has_a_price():
    costs = Costs(MACHINES["a5"])
    idle = costs[VectorWork(())].latency
    for name, definition in definitions("vecscope"):
        price = definition.facts.on(MACHINES["a5"]).price
        assert price is not None, name
        memory = price if price in ("load", "store") else ""
        work = VectorWork((Instruction(name, price, 32, (), (0,), memory),))
        assert costs[work].latency > idle or price == "fence", name


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_every_price_of_a_tile_op_is_known_to_each_machine(machine):
    prices = {each.facts.on(machine).price for _, each in definitions()} - {None}
    assert len(prices) > 15
    for price in prices:
        chain = (price,) if isinstance(price, str) else price
        assert Costs(machine)[TileWork("unary", "", "f32", 32, 8, 64, 64, chain=chain)].latency > 0


def test_vmis_older_names_cost_what_the_documented_ones_do():
    twins = {"exp": "vexp", "divf": "vdiv", "mulf": "vmul", "reduce_addf": "vcadd", "extf": "vcvt"}
    for old, new in twins.items():
        prices = {lookup(f"pto.vmi.{name}", "vecscope").facts.price for name in (old, new)}
        assert prices == {lookup(f"pto.{new}", "vecscope").facts.price} != {"simple"}


def without_price(monkeypatch, module, table, key):
    definition = table.definitions[key]
    unpriced = definition._replace(facts=definition.facts._replace(price=None))
    monkeypatch.setattr(
        module, "lookup", lambda name, *rest: unpriced if name == key[1] else lookup(name, *rest)
    )


def test_a_tile_op_without_a_price_is_refused(monkeypatch):
    without_price(monkeypatch, emit, elementwise.ops, ("function", "pto.texp"))
    with pytest.raises(npusim.UnsupportedError, match=r"no price for pto\.texp"):
        tile.run("texp", [X], tile.like(X))


def test_an_instruction_without_a_price_is_refused(monkeypatch):
    without_price(monkeypatch, body, arithmetic.ops, ("vecscope", "pto.vexp"))
    with pytest.raises(npusim.UnsupportedError, match=r"no price for pto\.vexp"):
        apply("%r = pto.vexp %x, %m", np.float32, X[0])


@pytest.mark.parametrize("work", [TileWork("unary", "tanh", "f32", 32, 8, 64, 64), "unheard of"])
def test_the_timing_model_guesses_no_price(work):
    with pytest.raises(npusim.UnsupportedError, match="no price"):
        Costs(MACHINES["a3"])[work]


@pytest.mark.parametrize("name", ["vexp", "vln", "vsqrt"])
def test_an_instruction_refuses_what_the_tile_op_does(name):
    with pytest.raises(npusim.KernelError, match="not defined for i32"):
        apply(f"%r = pto.{name} %x, %m", np.int32, np.ones(64, np.int32))


def test_a_micro_instruction_is_not_a_vmi_op_by_itself():
    assert lookup("pto.vmadd", "vecscope")
    assert not lookup("pto.vmi.vmadd", "vecscope")


def test_a_translated_function_keeps_its_source_and_names():
    kernel = load_text(add_kernel())
    (role,) = find_roles(kernel.program.module, None)
    function = translator(kernel.program.module, kernel.machine, role).function(role.function)
    source, names, sites = function.translation
    line = next(
        number
        for number, site in enumerate(sites, 1)
        if site.name == "pto.tadd" and "yield" in source.splitlines()[number - 1]
    )
    x, y, z = (
        next(local for value, local in names.items() if value.name == f"%{name}") for name in "xyz"
    )
    assert f"(core, {x}, {y}, {z})" in linecache.getline(function.__code__.co_filename, line)
