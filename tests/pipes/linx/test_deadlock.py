"""When a TMOV stalls, and what the report says."""

from itertools import pairwise

import pytest

from npusim.core.op import Site
from npusim.core.sync import Poll
from tests.pipes.linx.blocks import add, bare_move, load, run, scalar, store

S2 = 1 << 13


def kernel(constant):
    """A dimension goes through a register into a TADD, whose result two bare TMOVs pass on."""
    return [
        scalar(pc=0x10, writes=S2, constants=S2 if constant else 0),
        add(pc=0x20, reads=S2, dim_registers=S2, dtype="FP32"),
        bare_move(pc=0x30),
        bare_move(pc=0x40),
        store(pc=0x50),
        scalar(pc=0x60),
    ]


def table(finding, title):
    return next(each for each in finding.tables if each.title.startswith(title))


@pytest.mark.parametrize(
    ("inherit", "constant", "status"),
    [
        ("always", False, "ok"),
        ("static", True, "ok"),
        ("static", False, "deadlock"),
        ("never", True, "deadlock"),
    ],
)
def test_inheritance(inherit, constant, status):
    assert run(kernel(constant), tmov__inherit=inherit).status == status


def test_a_register_stops_being_constant_when_it_is_written_again():
    program = kernel(constant=True)
    program.insert(1, scalar(writes=S2))
    assert run(program).status == "deadlock"


def test_the_report_leads_from_the_tmov_to_the_dimension():
    result = run(kernel(constant=False))
    (finding,) = result.findings
    assert [where.pc for where in finding.locations] == [0x30, 0x20, 0x10]
    assert "TMOV at 0x30 can never issue" in finding.message
    assert "tmov.inherit=always" in finding.hint
    assert result.cycles == result.timeline[1].end
    assert all(a.awaited == b.waiter for a, b in pairwise(finding.graph))
    assert finding.graph[-1].awaited == "the block at 0x10"
    rows = table(finding, "Block ROB").rows
    assert [(row[0], row[6], row[8]) for row in rows] == [
        ("B2", 0, "descriptor"),
        ("B3", 0, "B2 (t#1)"),
        ("B4", 0, "B3 (t#1)"),
        ("B5", 1, "commit"),
    ]


@pytest.mark.parametrize(
    ("filler", "awaited"), [(scalar, "a free ROB entry"), (lambda: add("t#1"), "the vector queue")]
)
def test_an_endless_stream_stops_when_decode_does(filler, awaited):
    def program():
        yield from kernel(constant=False)
        while True:
            yield filler()

    (finding,) = run(program()).findings
    assert awaited in table(finding, "Wait chain").rows[0][2]


def test_four_pes_stuck_at_one_tmov_make_one_finding():
    programs = [kernel(constant=True) for _ in range(4)]
    (finding,) = run(*programs, preset="linx-2026-08-4pe").findings
    assert finding.message.startswith("on pe0, pe1, pe2, pe3, the TMOV at 0x30")


def test_a_full_tile_file_is_reported_with_a_size_that_lifts_it():
    def program():
        return [load(pc=0x10 * number, size=4096) for number in range(1, 4)]

    (finding,) = run(program(), tiles__bytes=10240).findings
    assert finding.locations[0].pc == 0x30
    assert [row[0] for row in table(finding, "Live tiles").rows] == ["t#1", "t#2"]
    assert "tiles.bytes=12288" in finding.hint
    assert run(program(), tiles__bytes=12288).status == "ok"


def test_a_pe_that_waits_for_one_that_has_ended():
    poll = Poll(Site("spin", scalar().code.location), lambda: False, "a flag")
    (finding,) = run([poll], [scalar()], preset="linx-2026-08-4pe").findings
    assert finding.message.startswith("pe0 waits for a flag")
