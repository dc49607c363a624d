"""What `docs/api.md` calls public stays importable, and keeps the fields that it was released with."""

import dataclasses
from importlib import import_module

import pytest

import npusim
from npusim.core.block import Block, BlockCode
from npusim.core.location import Location
from npusim.core.op import Core, Op, Site
from npusim.core.sync import Barrier, Counter, Meeting, Poll, Signal, SyncCore, Wait
from npusim.core.task import Task

ERRORS = "Error InputError UnsupportedError LimitError KernelError DeadlockError"
TOP_LEVEL = f"""{ERRORS} Diff Finding Kernel Location Machine Options PeerTable PerRank RankIndex
    Result SdmaWorkspace Window diff load load_machine"""
NAMES = {
    "npusim": f"{TOP_LEVEL} __version__",
    "npusim.core.observer": "Observer Notes Monitor",
    "npusim.core.op": "Op Core Site",
    "npusim.core.task": "Task",
    "npusim.core.sync": "Signal Wait Counter Meeting Barrier Poll",
    "npusim.core.block": "Block",
    "npusim.core.launch": "Launch",
    "npusim.core.access": "Access",
    "npusim.core.errors": f"{ERRORS} ExitCode",
    "npusim.core.finding": "Finding Table WaitFor MissingFlag MissingBarrier KINDS",
    "npusim.core.location": "Location",
    "npusim.core.work": "Transfer Matmul TileWork ThreadWork Duration",
    "npusim.core.options": "Options",
    "npusim.core.result": "Result UnitUse BufferUse Span",
    "npusim.machines": "Machine load_machine preset_names",
    "npusim.machines.records": "HEADER DESCRIPTOR CHANNEL PEER_TABLE TEMPLATES GENERATIONS",
    "npusim.isa.linx.assembler": "assemble",
    "npusim.cli.main": "main",
    "npusim.cli.standins": "gfrun gfsim",
}

RECORDS = {
    "op.Site": "name location",
    "access.Access": "space kind address size dims name location offsets cached",
    "launch.Launch": "start blocks slots services epilogue findings exit_code output buffers",
    "finding.Finding": "kind severity message locations hint tables count graph",
    "finding.Table": "title columns rows",
    "finding.WaitFor": "waiter awaited reason",
    "location.Location": "path line column length pc symbol text origin label",
    "options.Options": """entry blocks timing sanitize sync values trace explain check suppress
        strict schedule max_steps memory dump stack_top files mount""",
    "result.Result": """kernel machine clock_mhz status findings exit_code output cycles
        launch_cycles drain_cycles units buffers profile roofline lifetimes timeline""",
    "result.UnitUse": "name busy stalled ops",
    "result.BufferUse": "name peak size",
    "result.Span": "name start end core unit location issued detail is_wait waited_for cause",
    "work.Transfer": "source target size bursts reshapes",
    "work.Matmul": "m k n element accumulates",
    "work.TileWork": "pattern operation element bits rows cols pitch result_bits precise",
    "work.ThreadWork": "issues gm_rounds",
    "work.Duration": "latency occupancy",
}

OP = """site unit work after essential documented_unit trip issued start end done cause notes
    read publish apply skip footprint detail"""
ATTRIBUTES = {
    Core: "name kind block index slot rank steps issued trip auto_sync unit_name position",
    Counter: """kind core key name local initial capacity limit senders sets tickets posted taken
        tokens last_set last_taker holds""",
    Meeting: "expected quorum arrivals",
    Op: OP,
    Task: f"{OP} compute sources results scalars describe",
    Signal: f"{OP} targets meeting company",
    Wait: f"{OP} counter ticket sets_before signals",
    Barrier: OP,
    Poll: f"{OP} ready awaited watched accepts arrival remedy describe",
    Block: f"{OP} code dims loaded stored",
}


@pytest.mark.parametrize("module", NAMES)
def test_every_public_name_can_be_imported(module):
    imported = import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(imported, name)] == []


def test_the_top_level_still_exports_its_names():
    assert set(TOP_LEVEL.split()) <= set(npusim.__all__)


@pytest.mark.parametrize("module", ["errors", "finding", "location", "options", "result"])
def test_a_class_with_two_homes_is_one_class(module):
    home = import_module(f"npusim.core.{module}")
    shared = [name for name in NAMES[home.__name__].split() if name in npusim.__all__]
    assert shared
    assert all(getattr(home, name) is getattr(npusim, name) for name in shared)


@pytest.mark.parametrize("path", RECORDS)
def test_a_record_keeps_its_fields(path):
    """Those that can be given by position also keep their positions."""
    module, name = path.split(".")
    record, released = getattr(import_module(f"npusim.core.{module}"), name), RECORDS[path].split()
    is_dataclass = dataclasses.is_dataclass(record)
    fields = [each.name for each in dataclasses.fields(record)] if is_dataclass else record._fields
    assert set(released) <= set(fields)
    if positional := record.__match_args__:
        assert list(positional[: len(released)]) == released


def instance_of(kind):
    site = Site("pto.tadd", Location(line=1))
    flag = "flag", SyncCore("core", "vector"), ("MTE2", "V", 0), "a flag"
    arguments = {
        Core: ("core", "vector"),
        Counter: flag,
        Meeting: ([],),
        Task: (site, "V", None, abs, [], []),
        Signal: (site, "MTE2", [Counter(*flag)]),
        Wait: (site, "V", Counter(*flag)),
        Poll: (site, bool, "a word"),
        Block: (BlockCode(location=site.location, opcode="STD"),),
    }
    return kind(*arguments.get(kind, (site, "V")))


@pytest.mark.parametrize("kind", ATTRIBUTES, ids=lambda kind: kind.__name__)
def test_what_observers_receive_keeps_its_attributes(kind):
    instance = instance_of(kind)
    assert [name for name in ATTRIBUTES[kind].split() if not hasattr(instance, name)] == []
