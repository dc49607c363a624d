"""`sync.core`: every PE finishes its earlier work, and waits until all have come to that word.

A PE yields its block, which drains its ROB, and then a poll that follows the blocks of all the PEs.
Those edges are all that the timing model and the sanitizer need.
"""

from collections import defaultdict
from collections.abc import Sequence

from npusim.base.errors import KernelError
from npusim.core.block import Block, BlockCode
from npusim.core.sync import Poll
from npusim.isa.linx.code import Code
from npusim.isa.linx.encoding import names
from npusim.isa.linx.encoding.forms import Instruction

SYNC_CORE = "sync.core"
_REMEDY = (
    "make every PE run the same sync.core equally often: "
    "keep it out of branches and loop counts that depend on the PE's number"
)


def barrier_code(block: Sequence[Instruction], code: Code) -> BlockCode | None:
    """Describe a block that holds a `sync.core`, or give None for any other."""
    word = next((each for each in block if each.operation == SYNC_CORE), None)
    if word is None:
        return None
    start, *body = (each for each in block if each.operation != "stop")
    is_system = start.mnemonic.endswith(".AUX") and start.fields["transfer"] == names.FALL
    if not is_system or body != [word]:
        hint = "write BSTART.SYS FALL, then sync.core, then BSTOP"
        message = "sync.core must stand alone in a SYS block that falls through"
        raise KernelError(message, code.locate(word.pc), hint=hint)
    location = code.locate(word.pc)
    return BlockCode(location=location, opcode=SYNC_CORE, instructions=len(block), drains=True)


class CoreBarrier:
    """The barrier of one run's PEs. Two `sync.core`s at different addresses never meet."""

    def __init__(self, pes: int) -> None:
        self._pes = pes
        self._gathering: dict[int | None, dict[int, Block]] = defaultdict(dict)
        self._ended: set[int] = set()
        self._polls: dict[int, Poll] = {}

    def arrive(self, pe: int, code: BlockCode) -> Block:
        """Count a PE in, and give the block that it yields first."""
        pc, company = code.location.pc, self._gathering[code.location.pc]
        company[pe] = block = Block(code)
        if len(company) == self._pes:
            del self._gathering[pc]

        def ready() -> bool:
            if len(company) < self._pes or not all(each.done for each in company.values()):
                return False
            self._polls[pe].after = tuple(company.values())
            return True

        self._polls[pe] = Poll(code.site, ready, "every PE to reach this sync.core", remedy=_REMEDY)
        self._polls[pe].describe = lambda: self._absentees(pc)
        return block

    def wait(self, pe: int) -> Poll:
        """Give the poll that a PE yields after its block."""
        return self._polls[pe]

    def leave(self, pe: int) -> None:
        """Note that a PE has ended."""
        self._ended.add(pe)

    def _absentees(self, pc: int | None) -> str:
        """Say where the PEs are that have not come to the barrier at an address."""
        places = dict.fromkeys(self._ended, "has ended")
        for other, company in self._gathering.items():
            places |= dict.fromkeys(company, f"waits at the sync.core at {other:#x}")
        absent = [pe for pe in range(self._pes) if pe not in self._gathering[pc]]
        return ", ".join(f"pe{pe} {places.get(pe, 'waits for something else')}" for pe in absent)
