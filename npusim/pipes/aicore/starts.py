"""What passes between a block getting its cores and its first instruction."""

from npusim.core.op import Core
from npusim.machines import Machine


class BlockStarts:
    """Staggers a launch's first wave of blocks, and restarts a core for each further one."""

    def __init__(self, machine: Machine) -> None:
        self._block_cycles: float = machine["launch.block_cycles"]
        self._wave_cycles: float = machine["launch.wave_cycles"]
        self._launches: dict[tuple[int, str, int], int] = {}
        """The launch that each physical core ran last."""

    def delay(self, core: Core) -> float:
        """Note that a stream is starting, and return the cycles until it runs."""
        if core.kind == "sdma":
            return 0
        is_further = self._launches.get(core.place) == core.launch
        self._launches[core.place] = core.launch
        return self._wave_cycles if is_further else self._block_cycles * core.slot
