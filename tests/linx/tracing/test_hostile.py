"""Nearly right headers and random SIMT words, run with and without tracing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npusim.base.errors import Error
from npusim.core.op import Core
from npusim.isa.linx.blocks import Cluster, PeContext, TileUnit
from npusim.isa.linx.encoding import simt_syntax
from npusim.isa.linx.generation import Generation
from npusim.isa.linx.tracing.homes import Homes
from npusim.isa.linx.tracing.implicit import Implicit
from npusim.isa.linx.tracing.state import State
from npusim.isa.linx.tracing.unit import TracedUnit
from npusim.isa.linx.tracing.variables import Strided
from npusim.isa.numerics.formats import U8
from npusim.machines import load_machine
from npusim.memory.space import Space
from tests.linx.blocks.kernels import random, simt
from tests.linx.blocks.test_hostile import late_header
from tests.linx.programs import RETURN, build
from tests.linx.simt.programs import words
from tests.linx.tracing.shadow import LinxShadow

SIZE = 1 << 16
HEADERS = 600


def outcomes(generation, shadow=None):
    rng, memory = np.random.default_rng(0), Space("memory")
    data = memory.map("data", 0, random(SIZE, "uint8", 0, 3)).data
    inferred, code = load_machine("linx-0.59").section("inferred"), build(RETURN).program.code
    pe = PeContext(
        number=0, memory=memory, cluster=Cluster(), findings=[], timed=True, inferred=inferred
    )
    registers, unit, errors = [0, 1, 64, 4096, 2**64 - 8, 0x0101, *[0] * 18], TileUnit(pe, code), []
    if shadow:
        state = State(0, Homes(), {})
        unit = TracedUnit(pe, code, state)
        state.core, state.registers, state.hands = Core("pe0", "pe"), registers, unit.hands
        state.core.listeners = [shadow]
        loaded = [Strided(memory, "write", 0, U8, ((SIZE, 1),)), *map(state.written, range(6))]
        state.report(Implicit(None, loaded))
    with np.errstate(all="ignore"):
        for _ in range(HEADERS):
            before = data.tobytes()
            try:
                unit.compile(late_header(rng, generation))(registers).done = True
            except Error as error:
                errors.append(str(error))
                data[:] = memoryview(before)  # A real run would end here.
    return data.tobytes(), errors, pe.findings


@pytest.mark.parametrize("generation", [Generation.EARLY, Generation.LATE])
def test_nearly_right_headers(generation):
    shadow = LinxShadow(HEADERS)
    assert outcomes(generation, shadow) == outcomes(generation)
    assert not shadow.faults
    assert shadow.checked["dependences"] > 20


@settings(max_examples=40)
@given(st.lists(words(), min_size=1, max_size=3), st.sampled_from([0, 3, 99]))
def test_random_simt_instructions(chosen, enabled):
    texts = (" ".join(found) for found in map(simt_syntax.describe, chosen) if found)
    loads = (f"v.ldi [ri0.sd, lc0<<3, {8 * n}], ->v{hand}.d" for n, hand in enumerate("tumn" * 4))
    body = "\n".join([*loads, f"v.cmp.lti lc0.uh, {enabled}, ->p", *texts])

    def outcome(*observers):
        x = np.random.default_rng(0).integers(0, 256, 1024, np.uint8)
        try:
            found = simt(body, x, *range(1, 7), shape=[5, 2], observers=observers).findings
        except Error as error:
            found = error.findings
        return x.tobytes(), [each.message for each in found]

    assert outcome(shadow := LinxShadow()) == outcome()
    assert not shadow.faults
