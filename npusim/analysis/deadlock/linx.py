"""Says why a Linx PE has stopped committing blocks, and what would set it going."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from npusim.base.finding import Cell, Finding, Table, WaitFor
from npusim.base.location import Location
from npusim.core.block import ACCUMULATOR, Block, BlockCore
from npusim.core.launch import Outcome, Stall
from npusim.core.op import Core
from npusim.core.rob import NEVER, Entry, RobStall, RobState
from npusim.core.sync import Poll
from npusim.machines import Machine

_ROB_ROWS = 12
_CONTEXT = 2
"""Instructions shown on each side of a block."""
_KIB = 1024
_ALL_OTHERS = "and every other PE has ended or waits too"
_SAME_ORDER = "make every PE reach the same barriers and shared-tile blocks, in the same order"
_Row = tuple[Cell, ...]


def explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    """Give one finding for each root cause. A PE that waits for a stuck one is no root cause."""
    by_root: dict[object, list[RobStall]] = defaultdict(list)
    for stall in outcome.stalls:
        if isinstance(stall, RobStall):
            by_root[stall.queue[0].site.location].append(stall)
    if not by_root:
        return [_unanswered(outcome.stalls)] if outcome.stalls else []
    findings = []
    for stalls in by_root.values():
        names = ", ".join(sorted(stall.core.name for stall in stalls))
        subject = f"on {names}, the" if machine["pes"] > 1 else "the"
        explain = _missing_descriptor if stalls[0].state.entries else _full_tile_file
        findings.append(explain(stalls[0].state, stalls[0].core, subject, machine))
    return findings


def _unanswered(stalls: Sequence[Stall]) -> Finding:
    """Every PE that is left waits for something that only another could do."""
    polls = [stall.queue[0] for stall in stalls if isinstance(stall.queue[0], Poll)]
    first = next((poll for poll in polls if poll.describe), polls[0])
    others = f"but {first.describe()}" if first.describe else _ALL_OTHERS
    rows = tuple((poll.core.name, poll.site.location.brief, poll.awaited) for poll in polls)
    places = dict.fromkeys(
        poll.site.location.labelled("waits for ever") for poll in [first, *polls]
    )
    return Finding(
        "deadlock",
        "error",
        f"{first.core.name} waits for {first.awaited}, {others}",
        tuple(places),
        first.remedy or _SAME_ORDER,
        (Table("Waiting PEs", ("PE", "pc", "waits for"), rows),),
        graph=tuple(WaitFor(poll.core.name, "another PE", poll.awaited) for poll in polls),
    )


def _missing_descriptor(stall: RobState, core: Core, subject: str, machine: Machine) -> Finding:
    """The oldest block waits for no other, so it is a TMOV that could not inherit."""
    root = stall.entries[0]
    move, source = root.block, _source_name(root)
    shape = root.shape if machine["tmov.inherit"] == "static" else None
    culprits = {move: "never issues"}
    writers = []
    chain = [*_blocked_stages(stall), WaitFor(_name(root), source, "its descriptor, at rename")]
    fix = "give the TMOV a B.DATR and B.DIMs that match its source"
    if shape is None:
        why = f"this machine does not take them from its source {source}"
    else:
        why = f"its source {source} has a shape that is known only at run time"
        maker = shape.block
        culprits[maker] = "has a run-time dimension"
        origin = "the caller"
        if shape.writer is not None:
            writers.append(shape.writer.code.location.labelled("computes that dimension"))
            origin = f"the block at {shape.writer.code.location.brief}"
        shaper = f"B{shape.number} {_place(maker)}"
        chain.append(WaitFor(source, shaper, "its dimensions"))
        chain.append(WaitFor(shaper, origin, "a B.DIM register that is no constant"))
        fix += f", or make the dimensions of the {_place(maker)} constants"
    return Finding(
        "deadlock",
        "error",
        f"{subject} {_place(move)} can never issue: it has no B.DATR or B.DIM, and {why}",
        (*(block.code.location.labelled(part) for block, part in culprits.items()), *writers),
        f"{fix}; `--set tmov.inherit=always` runs it as the specification says",
        (_chain_table(stall, chain), _rob_table(stall), *_disassembly(core, culprits)),
        graph=tuple(chain),
    )


def _full_tile_file(stall: RobState, core: Core, subject: str, machine: Machine) -> Finding:
    """The ROB has drained, and the tiles that still have names leave too little room."""
    assert stall.refused is not None
    block, capacity = stall.refused.block, machine["tiles.bytes"]
    needed = sum(result.size for result in block.code.results if result.hand != ACCUMULATOR)
    held = sum(tile.size for hand in stall.hands.values() for tile in hand)
    chain = [
        WaitFor(_name(stall.refused), "the tile file", _size(needed)),
        WaitFor("the tile file", "later blocks", "a tile to be freed"),
        WaitFor("later blocks", _name(stall.refused), "their turn: renaming is in order"),
    ]
    tiles = tuple(
        (f"{name}#{distance}", _size(tile.size), _name(tile.producer))
        for name, hand in stall.hands.items()
        for distance, tile in enumerate(hand, 1)
        if tile.size
    )
    return Finding(
        "deadlock",
        "error",
        f"{subject} {_place(block)} can never be renamed: it needs {_size(needed)}, and live tiles "
        f"hold {_size(held)} of the tile file's {_size(capacity)}",
        (block.code.location.labelled("finds no room"),),
        "use smaller tiles, or keep fewer of them live; "
        f"`--set tiles.bytes={held + needed}` would let this block in",
        (
            _chain_table(stall, chain),
            Table("Live tiles", ("tile", "size", "made by"), tiles),
            *_disassembly(core, {block: "finds no room"}),
        ),
        graph=tuple(chain),
    )


def _blocked_stages(stall: RobState) -> Iterator[WaitFor]:
    """Say how the oldest block brings the rest of the PE to a halt."""
    if stall.refused is None:
        yield WaitFor("the PE", "the ROB", "all its blocks to commit")
    else:
        awaited = {
            "rob": "a free ROB entry",
            "queue": f"room in the {stall.refused.block.unit} queue",
            "tile file": "room in the tile file",
            "branch": "a branch to resolve",
        }
        yield WaitFor(f"decode of B{stall.refused.number}", "the ROB", awaited[stall.stop])
    yield WaitFor("the ROB", _name(stall.entries[0]), "its oldest block to commit")


def _chain_table(stall: RobState, chain: Sequence[WaitFor]) -> Table:
    return Table(f"Wait chain at cycle {stall.cycle}", ("this", "waits on", "for"), tuple(chain))


def _rob_table(stall: RobState) -> Table:
    entries = stall.entries
    stuck = sum(entry.block.end == NEVER for entry in entries)
    extent = f"oldest {_ROB_ROWS} of {len(entries)}" if len(entries) > _ROB_ROWS else "all"
    columns = ("block", "pc", "symbol", "opcode", "dtype", "dims", "rdy", "engine", "waits for")
    rows = tuple(_rob_row(entry) for entry in entries[:_ROB_ROWS])
    return Table(f"Block ROB: {extent} blocks, {stuck} stuck", columns, rows)


def _rob_row(entry: Entry) -> _Row:
    code = entry.block.code
    return (
        f"B{entry.number}",
        code.location.brief,
        code.location.symbol,
        code.opcode,
        "none" if code.inherits else code.dtype or "",
        "none" if code.inherits else "x".join(str(dim) for dim in entry.block.dims),
        int(entry.hold is None),
        code.engine,
        _awaited(entry),
    )


def _awaited(entry: Entry) -> str:
    hold = entry.hold
    if hold is None:
        return "commit"
    if hold.on is None:
        return "descriptor"
    return f"B{hold.on.number} ({hold.source or hold.reason})"


def _disassembly(core: Core, culprits: Mapping[Block, str]) -> list[Table]:
    """Show the code around some blocks, each with its part in the deadlock. Gaps show as dots."""
    notes = {block.code.location.pc: note for block, note in culprits.items()}
    lines: list[Location | None] = []
    for block in sorted(culprits, key=lambda block: block.code.location.pc or 0):
        pc, after = block.code.location.pc, block.code.instructions - 1 + _CONTEXT
        if not isinstance(core, BlockCore) or pc is None:
            continue
        excerpt = core.around(pc, _CONTEXT, after)
        if lines and excerpt and excerpt[0] not in lines:
            lines.append(None)
        lines += [line for line in excerpt if line not in lines]
    rows = tuple(
        (line.brief, line.text, f"<- {notes[line.pc]}" if line.pc in notes else "")
        if line
        else ("...", "", "")
        for line in lines
    )
    return [Table("Code", ("pc", "instruction", ""), rows)] if rows else []


def _source_name(entry: Entry) -> str:
    sources = entry.block.code.sources
    return str(sources[0]) if sources else "tile"


def _place(block: Block) -> str:
    return f"{block.code.opcode} at {block.code.location.brief}"


def _name(entry: Entry) -> str:
    return f"B{entry.number} {_place(entry.block)}"


def _size(size: int) -> str:
    return f"{size // _KIB} KiB" if size and size % _KIB == 0 else f"{size} B"
