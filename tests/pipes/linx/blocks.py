"""Hand-built block streams, and a way to run them with no front end."""

from itertools import count

from npusim.api.session import observers_for, simulate
from npusim.base.location import Location
from npusim.core.block import Block, BlockCode, BlockCore, TileResult, TileSource
from npusim.core.launch import Launch, Stream
from npusim.core.options import Options
from npusim.core.work.linx import Matmul, Sweep, Transfer
from npusim.machines import load_machine


def source(name):
    """`t#1`, or `t#1!` for a last use."""
    hand, distance = name.rstrip("!").split("#")
    return TileSource(hand, int(distance), name.endswith("!"))


def block(opcode, engine="scalar", work=None, *, pc=0x100, of=(), to=None, size=1024, **fields):
    dynamic = {name: fields.pop(name) for name in ("loaded", "stored") if name in fields}
    code = BlockCode(
        location=Location(pc=pc, symbol="kernel"),
        opcode=opcode,
        engine=engine,
        sources=tuple(map(source, of)),
        results=(TileResult(to, size),) if to else (),
        **fields,
    )
    return Block(code, (), work, **dynamic)


def scalar(**fields):
    return block("STD", **fields)


def _transfer(kind, address, rows, row_bytes, stride):
    span = (rows - 1) * stride + row_bytes
    shape = {"rows": rows, "row_bytes": row_bytes, "stride": stride}
    return Transfer(kind=kind, address=address, span=span, **shape)


def load(address=0, rows=4, row_bytes=256, stride=256, to="t", **fields):
    work = _transfer("load", address, rows, row_bytes, stride)
    return block("TLOAD", "tlsu", work, to=to, **fields)


def store(address=0, rows=4, row_bytes=256, stride=256, of=("t#1",), **fields):
    work = _transfer("store", address, rows, row_bytes, stride)
    return block("TSTORE", "tlsu", work, of=of, **fields)


def add(*of, to="t", size=1024, **fields):
    work = Sweep(read_bytes=size, written_bytes=size)
    return block("TADD", "vector", work, of=of, to=to, size=size, **fields)


def matmul(*of, m=64, n=64, k=64, element_bytes=2, scaled=False):
    work = Matmul(m=m, n=n, k=k, element_bytes=element_bytes, scaled=scaled)
    return block("TMATMUL", "cube", work, of=of, to="acc")


def bare_move(name="t#1", **fields):
    work = Transfer(kind="move", rows=1, row_bytes=1024)
    return block("TMOV", "tlsu", work, of=(name,), to="t", inherits=True, **fields)


def run(*programs, preset="linx-2026-08", trace=True, observers=(), **settings):
    """One PE for each program. A setting is written `rob__depth`. The launch takes no time."""
    changes = {key.replace("__", "."): value for key, value in settings.items()}
    machine = load_machine(preset).changed({"launch.cycles": 0, **changes})
    numbers = count()
    streams = [
        Stream(BlockCore(f"pe{next(numbers)}", "pe"), (op for op in program))
        for program in programs
    ]
    launch = Launch(start=lambda block, slot: streams)
    options = Options(timing=True, trace=trace, check=False)
    return simulate(
        "kernel", [launch], machine, options, [*observers_for(machine, options), *observers]
    )
