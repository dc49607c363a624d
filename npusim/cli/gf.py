"""`npusim gfrun` and `npusim gfsim`: those tools' flags, and the lines that scripts look for."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from npusim.api.session import observers_for, simulate
from npusim.base.errors import ExitCode, InputError, KernelError
from npusim.base.finding import Kind
from npusim.base.text import read_bytes
from npusim.cli.output import check_outputs, echo, guarded
from npusim.core.block import Block
from npusim.core.observer import Detail, Observer, needed_by
from npusim.core.op import Core, Op
from npusim.core.options import Options
from npusim.core.result import Result, UnitUse
from npusim.core.rob import NEVER
from npusim.isa.linx.pe import ProcessingElement
from npusim.isa.linx.program import LinxProgram, load_program
from npusim.isa.linx.watchdog import MAX_STEPS
from npusim.machines import Machine, load_machine
from npusim.report.files import replacing
from npusim.report.konata import write_konata
from npusim.report.terminal import Terminal
from npusim.report.trace import tracing

EXAMPLE = "npusim {command} -f kernel.elf"

_THEIR_SETTINGS = {"softcore.multithreadnum": "pes"}
_ENGINES = {"cube": "Cube", "vector": "Vector", "tlsu": "TMA"}
_LABEL_WIDTH = 49
_STOPPED: Kind = "interrupted"
_MAX_DUMP_BYTES = 1 << 30


class Dump(NamedTuple):
    """Bytes of memory to save."""

    address: int
    size: int
    file: str


def dump(text: str) -> Dump:
    """`ADDRESS:BYTES:FILE`."""
    address, size, file = text.split(":", 2)
    if not (file and 0 < int(size, 0) <= _MAX_DUMP_BYTES):
        raise ValueError(text)
    return Dump(hexadecimal(address), int(size, 0), file)


def hexadecimal(text: str) -> int:
    """An address, with or without its 0x."""
    return int(text, 16)


def positive(text: str) -> int:
    """A limit."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--file", required=True, metavar="ELF", help="the program")
    add("-s", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change settings")
    add("-t", type=int, default=0, metavar="LEVEL", help="above 0, print each block")
    add("-X", type=hexadecimal, metavar="PC", help="start at this address")
    add("-r", type=hexadecimal, metavar="PC", help="stop at the block with this address")
    add("-c", "-m", type=positive, metavar="BLOCKS", help="stop after this many blocks")
    add("--dump-memory", type=dump, metavar="ADDRESS:BYTES:FILE", help="save memory at the end")
    add("--conf", metavar="NAME", help="fourpe, one of npusim's presets, or a machine file")
    add("--pto-v02", metavar="BOOL", help="accepted; the encoding is detected from the file")
    add("--test-finisher", metavar="BOOL", help="accepted; the finisher is always there")
    timing = parser.add_argument_group("gfsim only").add_argument
    timing("--stop_cycle", type=positive, metavar="N", help="stop at this cycle")
    timing("-p", type=int, default=0, metavar="LEVEL", help="above 0, save a Konata trace")
    timing("--pipefile", default="pipeview", metavar="FILE", help="where to save it")
    timing("--pipe_filter_group", action="store_true", help="accepted; the trace is of blocks")
    timing("--swimlane", type=int, default=0, metavar="1", help="save a Perfetto trace")
    timing("--swimfile", default="swimlane", metavar="FILE", help="where to save it")
    own = parser.add_argument_group("npusim's own").add_argument
    folder = os.environ.get("NPUSIM_FILES")
    own("--files", default=folder, metavar="DIR", help="all that the guest sees ($NPUSIM_FILES)")
    own("--mount", metavar="PATH", help="the guest's path for it; by default its own")
    own("--encoding", metavar="NAME", help="override the Linx encoding generation")
    own("--max-steps", type=positive, metavar="N", help="give up after this many instructions")


class _Watch(Observer):
    """Prints the block trace, enforces the stop limits, and remembers the PEs."""

    def __init__(self, args: Namespace) -> None:
        self.args = args
        watches = args.t or args.r or args.c or args.stop_cycle
        self.needs = Detail.EVERY_OP if watches else Detail.NONE
        self.pes: dict[int, ProcessingElement] = {}
        self.cycle: float = 0
        """When the blocks so far have ended, or the stop cycle if that is sooner."""

    def issued(self, op: Op) -> None:
        pe, place = op.core, op.site.location
        if isinstance(op, Block) and isinstance(pe, ProcessingElement):
            self.pes[pe.index] = pe
            if op.done:
                self.cycle = min(max(self.cycle, op.end), self.args.stop_cycle or NEVER)
            if self.args.t > 0:
                echo(self.args, f"B{pe.blocks - 1} STID{pe.index} BPC {place}: {place.text}")
            if place.pc == self.args.r or (self.args.c and pe.blocks >= self.args.c):
                raise KernelError(f"Stopped at {place}, block B{pe.blocks - 1}", kind=_STOPPED)

    def finished(self, op: Op) -> None:
        if self.args.stop_cycle and op.end >= self.args.stop_cycle:
            raise KernelError(f"Stopped at cycle {self.args.stop_cycle}", kind=_STOPPED)

    def retired(self, core: Core) -> None:
        if isinstance(core, ProcessingElement):
            self.pes[core.index] = core


def execute(args: Namespace) -> int:
    if args.command == "gfrun" and (args.p or args.swimlane or args.stop_cycle):
        raise InputError("traces and --stop_cycle need simulated time", hint="use `npusim gfsim`")
    pipefile = _with_suffix(args.pipefile, ".out") if args.p else None
    swimfile = _with_suffix(args.swimfile, ".json") if args.swimlane else None
    saved: Dump | None = args.dump_memory
    outputs = [pipefile, swimfile, saved.file if saved else None]
    check_outputs(args, [args.file, args.conf or args.file], outputs)
    program = load_program(read_bytes(Path(args.file)), args.file, args.encoding)
    machine, options = _machine(args, program), _options(args)
    watch = _Watch(args)
    with ExitStack() as stack:
        observers = [*observers_for(machine, options), watch]
        if swimfile:
            observers.append(stack.enter_context(tracing(swimfile, machine["clock_mhz"])))
        launch = program.launch(machine, (), options, needed_by(observers))
        result = simulate(args.file, [launch], machine, options, observers)
    if pipefile:
        write_konata(pipefile, result)
    if saved and options.dump:
        with replacing(saved.file, binary=True) as file:
            file.write(options.dump[saved.address].tobytes())
    return _report(result, watch)


def _options(args: Namespace) -> Options:
    saved = args.dump_memory
    stops_itself = args.c or args.stop_cycle  # so even an endless loop may run until then
    return Options(
        entry=args.X,
        timing=args.command == "gfsim",
        trace=bool(args.p),
        check=False,
        max_steps=args.max_steps or (MAX_STEPS if stops_itself else None),
        dump={saved.address: np.zeros(saved.size, np.uint8)} if saved else None,
        files=args.files,
        mount=args.mount or Path(args.files or "/").absolute().as_posix(),
    )


def _with_suffix(name: str, suffix: str) -> str:
    return name if Path(name).suffix else name + suffix


def _notice(text: str) -> None:
    print(f"npusim: {text}", file=sys.stderr)


def _machine(args: Namespace, program: LinxProgram) -> Machine:
    chosen = program.four_pe_target if args.conf == "fourpe" else args.conf
    machine = load_machine(chosen or program.default_target)
    if machine["family"] != "linx":
        raise InputError(f"{machine.name} is not a Linx machine")
    for setting in args.s:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"-s takes KEY=VALUE, not {setting!r}")
        own = _THEIR_SETTINGS.get(key.lower(), key.lower())
        if own in machine:
            machine = machine.changed({own: value})
        else:
            _notice(f"the setting {key!r} has no meaning here, and is ignored")
    if args.pipe_filter_group:
        _notice("--pipe_filter_group has no meaning here, and is ignored")
    return machine


def _report(result: Result, watch: _Watch) -> int:
    stops = [finding for finding in result.findings if finding.kind == _STOPPED]
    echo(watch.args, result.output)
    others = [each for each in result.findings if each not in stops]
    Terminal(guarded(watch.args, sys.stderr)).findings(others)
    if result.status == "deadlock":
        print("Deadlock detected" + (f", cycles={result.cycles}" if result.cycles else ""))
    if result.status != "ok" and not stops:
        return result.verdict_code
    if watch.args.r is not None and not stops:
        _notice(f"no block at {watch.args.r:#x} ever ran, so -r stopped nothing")
    for index, pe in sorted(watch.pes.items()):
        print(f"Thread:{index}Total Block number = {pe.blocks}")
        print(f"Thread:{index}Total Inst number = {pe.steps}")
    print(f"Total Block number = {sum(pe.blocks for pe in watch.pes.values())}")
    print(f"Total Inst number = {sum(pe.steps for pe in watch.pes.values())}")
    success = f"Success to Reach the End of Benchmark! R2 = {result.exit_code or 0}"
    echo(watch.args, stops[0].message if stops else success)
    if result.cycles is not None:
        _print_cycles(watch.cycle if stops else result.cycles, result.units)
    return ExitCode.CLEAN if stops else result.verdict_code


def _print_cycles(total: float, units: Sequence[UnitUse]) -> None:
    busy = {unit.name: unit.busy for unit in units}
    counters = {"Total Cycles": total, "Sim Total Cycles": total}
    for name, title in _ENGINES.items():
        counters[f"  |--{title} Tileop Total Cycles"] = min(busy.get(name, 0), total)
    for label, count in counters.items():
        print(f"{label:.<{_LABEL_WIDTH}}: {round(count):>9}")
