"""Whatever a header or a body says, the outcome is a result or one of npusim's own errors."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.base.errors import Error
from npusim.base.location import Location
from npusim.core.block import TileResult, TileSource
from npusim.isa.linx.blocks import Cluster, PeContext, TileUnit
from npusim.isa.linx.encoding import names
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.header import DataAttributes, Dimension, Part, Range, SharedTile, TileHeader
from npusim.machines import load_machine
from npusim.memory.space import Space
from tests.linx.blocks.kernels import JUNE, bind, random, simt
from tests.linx.programs import RETURN, build
from tests.linx.simt.programs import words

FUNCTIONS = [(kind, name) for kind, each in names.FUNCTIONS.items() for name in each.values()]
DTYPES = [None, *names.DTYPES.values()]
FIXPIPE = {
    "quant": 40,
    "relu": 5,
    "group": 11,
    "row_max": 2,
    "group_max": 2,
    "row_max_init": 2,
    "max_abs": 2,
}


def header(rng, kind, function):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    generation = pick(list(Generation))
    attributes = DataAttributes(
        layout=pick(["NORM", pick(list(names.layouts(generation).values()))]),
        dtype=pick([None, *names.dtypes(generation).values()]),
        pad=pick(range(4)),
        compare=pick(range(8)),
        rounding=pick(range(8)),
        saturate=pick([False, True]),
    )
    sizes = [None, 0, 1, 3, 4, 4, 4, 16, 16, 65535]
    return TileHeader(
        location=Location(pc=0),
        generation=generation,
        instructions=1,
        kind=kind,
        function=function,
        dtype=pick(DTYPES),
        attributes=pick([None, attributes]),
        fixpipe=pick([None, {name: pick([0, pick(range(n))]) for name, n in FIXPIPE.items()}]),
        dims=tuple(None if (size := pick(sizes)) is None else Dimension(0, size) for _ in range(3)),
        sources=tuple(TileSource("t", pick([1, 2, 3])) for _ in range(pick([0, 3, 6, 6]))),
        results=tuple(TileResult("t", pick([16, 4096])) for _ in range(pick([0, 1, 1, 1, 2]))),
        shared=pick([(), (), (SharedTile(0, pick([0, 128, 4096]), pick(range(16))),)]),
        registers=tuple(pick(range(5)) for _ in range(pick([0, 3]))),
    )


def test_random_headers():
    rng, memory = np.random.default_rng(0), Space("memory")
    memory.map("data", 0, random(1 << 16, "uint8", 0, 3))
    inferred = load_machine("linx-0.58.3").section("inferred")
    pe = PeContext(
        number=0, memory=memory, cluster=Cluster(), findings=[], timed=True, inferred=inferred
    )
    unit = TileUnit(pe, build(RETURN).program.code)
    with np.errstate(all="ignore"):
        for number in range(3000):
            chosen = FUNCTIONS[rng.integers(len(FUNCTIONS))] if number % 3 else ("TLSU", "TLOAD")
            with suppress(Error):
                unit.compile(header(rng, *chosen))([0, 1, 64, 4096, 2**64 - 8]).done = True


@settings(max_examples=60)
@given(st.lists(words(), min_size=1, max_size=3), st.sampled_from([[3], [70, 2]]))
def test_random_instructions(chosen, shape):
    body = "\n".join(f".quad {word}" for word in chosen)
    with suppress(Error):
        simt(body, *[0] * 6, shape=shape, header=bind(["t#1"], ["s<1KB>", "t<1KB>"], JUNE))


def late_header(rng, generation):
    """Make a header that is nearly right, so that most reach deep into their operation."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def extent():
        return Range(pick(0, 0, 1, 4), pick(0, 0, 1, 2, 8), pick(128, 256, 4096))

    kind = pick("TLSU", "TLSU", "TEPL", "TEPL", "TEPL", "CUBE")
    function = pick(*names.functions(kind, generation).values())
    if rng.random() < 0.3:
        kind, function = "TLSU", pick("TLOAD", "TLOAD", "TMOV", "TSTORE")
    dtypes, layouts = names.dtypes(generation).values(), names.layouts(generation).values()
    dtype = pick("U32", "U8", "FP32", pick(None, *dtypes))
    cells = [layout for layout in layouts if "M32" in layout or "M16" in layout]
    attributes = DataAttributes(
        layout=pick("NORM", pick(*cells), pick(*cells), pick(*layouts)),
        dtype=pick(None, None, pick(*dtypes)),
        pad=pick(0, 1, 2, 3),
        rounding=pick(0, 0, 0, pick(*range(8))),
        atomic=function == "TSTORE" and pick(False, True),
    )
    shares = kind != "TEPL" and rng.random() < 0.3
    part = pick(None, Part(extent(), True, True))
    shared = SharedTile(pick(0, 1), pick(0, 4096), pick(1, 15), pick(None, extent()))
    count, stores = pick(0, 1, 1, 2, 2, 3, 4), "STORE" in function or "SCATTER." in function
    results = () if stores or (shares and shared.size) else (TileResult("t", pick(256, 8192)),)
    return TileHeader(
        location=Location(pc=0),
        generation=generation,
        instructions=1,
        kind=kind,
        function=function,
        dtype=dtype,
        attributes=attributes,
        fixpipe={name: pick(0, 0, 0, 1) for name in (*FIXPIPE, "trans_b", "c_scale")},
        dims=tuple(Dimension(0, pick(0, 1, 2, 2, 4, 8, 16, 32, 32, 40)) for _ in range(3)),
        sources=tuple(TileSource("t", pick(1, 2, 3)) for _ in range(count)),
        results=results,
        views={0: extent()} if count and rng.random() < 0.2 else {},
        parts={0: part} if part and results and rng.random() < 0.3 else {},
        shared=(replace(shared, part=part if shared.size else None),) * shares,
        registers=pick((), (pick(0, 1, 2, 5), pick(0, 0, 2), 0)),
        mask_in_registers=rng.random() < 0.15,
    )


@pytest.mark.parametrize("generation", [Generation.EARLY, Generation.LATE])
def test_nearly_right_late_headers(generation):
    rng, memory = np.random.default_rng(0), Space("memory")
    memory.map("data", 0, random(1 << 16, "uint8", 0, 3))
    inferred, ran = load_machine("linx-0.59").section("inferred"), set()
    pe = PeContext(
        number=0, memory=memory, cluster=Cluster(), findings=[], timed=True, inferred=inferred
    )
    unit = TileUnit(pe, build(RETURN).program.code)
    with np.errstate(all="ignore"):
        for _ in range(3000):
            header = late_header(rng, generation)
            with suppress(Error):
                unit.compile(header)([0, 1, 64, 4096, 2**64 - 8, 0x0101]).done = True
                ran.add(header.function)
    assert len(ran) > 20
