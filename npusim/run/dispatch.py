"""Starts each launch when those before it have ended, and its blocks as cores fall free."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from npusim.core.inspection import Queues
from npusim.core.launch import Host, Launch, LaunchState, Progress, Stream
from npusim.core.observer import Detail, Observer
from npusim.core.op import Core
from npusim.run.pool import CorePool

Action = Callable[[], None]


@dataclass(eq=False)
class _Block:
    state: LaunchState
    slot: int
    cores: Sequence[Core]
    running: int


class Dispatcher:
    """Tracks which blocks are running, and says which streams start when one ends.

    The launches that it is made with each have a device to themselves. Those that a host submits
    are tasks, which share one chip of `clusters` clusters.
    """

    def __init__(
        self,
        launches: Sequence[Launch],
        observers: Sequence[Observer] = (),
        host: Host | None = None,
        clusters: int = 0,
    ) -> None:
        self._listeners = [each for each in observers if Detail.INSTRUCTIONS in each.needs]
        self.services = [stream for launch in launches for stream in launch.services]
        self.states: list[LaunchState] = []
        """How far each launch has got, by its number."""
        self.host = host
        self.clock: Callable[[], float | None] = lambda: None
        """A function that gives the simulated time, or None in functional mode."""
        self.defer: Callable[[float, Action], None] | None = None
        """A function that has an action passed to `resume` some cycles later, in timing mode."""
        self.queues: Callable[[Core], Queues] = lambda _: Queues(None, {})
        """A function that gives the ops that a core has issued and not finished."""
        self._observers = observers
        self._chip = CorePool(clusters)
        self._pools: dict[LaunchState, CorePool] = {}
        self._blocks = self._blocks_done = self._ops_done = 0
        self._running: dict[_Block, None] = {}
        self._block_of: dict[Core, _Block] = {}
        self._due: deque[Action] = deque()
        self._streams: list[Stream] = []
        self._awaited: list[LaunchState] = []
        """The tasks that the host is waiting for."""
        self._woken_by: int | None = None
        for launch in launches:
            state = self._admit(launch, CorePool(min(launch.slots, launch.blocks)))
            self._due.append(partial(self._release, state))

    @property
    def cores(self) -> list[Core]:
        """The cores of the blocks that have started and not ended."""
        blocks = sorted(
            self._running.copy(), key=lambda each: (each.state.launch.number, each.slot)
        )
        return [core for block in blocks for core in block.cores]

    def progress(self) -> Progress:
        """Report how far the run has got."""
        ops = self._ops_done + sum(core.issued for core in self.cores)
        return Progress(self._blocks_done, self._blocks, self.clock(), ops)

    def begin(self) -> list[Stream]:
        """Start all that can start, and return those streams with the services'."""
        return self.resume(self._run_host) + self.services

    def ended(self, core: Core) -> list[Stream]:
        """Record that a core has ended, and return the streams that can start as a result."""
        block = self._block_of.pop(core, None)
        if block is None:
            return []
        block.running -= 1
        return [] if block.running else self.resume(partial(self._end_block, block))

    def resume(self, action: Action) -> list[Stream]:
        """Carry out an action and all that follows from it now, and return the new streams."""
        self._due.append(action)
        while self._due:
            self._due.popleft()()
        streams, self._streams = self._streams, []
        return streams

    def _later(self, cycles: float, action: Action) -> None:
        if cycles and self.defer:
            self.defer(cycles, action)
        else:
            self._due.append(action)

    def _admit(self, launch: Launch, pool: CorePool) -> LaunchState:
        launch.number, state = len(self.states), LaunchState(launch)
        for service in launch.services:
            service.core.launch, service.core.listeners = launch.number, self._listeners
        self.states.append(state)
        self._pools[state] = pool
        self._blocks += launch.blocks
        return state

    def _run_host(self) -> None:
        """Let the host go on until it waits, spends time or ends."""
        for request in self.host or ():
            if isinstance(request, Launch):
                self._submit(request)
            elif isinstance(request, Sequence):
                self._awaited = [self.states[n] for n in request if not self.states[n].done]
                if self._awaited:
                    return
            else:
                self._later(request, self._run_host)
                return

    def _submit(self, launch: Launch) -> None:
        state = self._admit(launch, self._chip)
        state.cause = self._woken_by
        for observer in self._observers:
            observer.submitted(launch)
        for earlier in map(self.states.__getitem__, launch.after):
            if not earlier.done:
                earlier.followers.append(state)
                state.awaiting += 1
        if not state.awaiting:
            self._later(launch.latency, partial(self._release, state))

    def _release(self, state: LaunchState) -> None:
        state.ready = self.clock()
        if not state.launch.blocks or (state.launch.when and not state.launch.when()):
            state.start = state.ready
            self._complete(state)
            return
        pool = self._pools[state]
        pool.queues[state.launch.occupies].append(state)
        self._fill(pool, None)

    def _fill(self, pool: CorePool, freed_by: LaunchState | None) -> None:
        """Start waiting blocks on free cores. A launch that starts as a whole holds up the rest."""
        for kind, queue in pool.queues.items():
            while queue:
                state, free = queue[0], pool.count(kind)
                left = state.launch.blocks - state.started
                if state.launch.together and free < left:
                    return
                for _ in range(min(free, left)):
                    self._start_block(state, pool.take(kind), freed_by)
                if free < left:
                    break
                queue.popleft()

    def _start_block(self, state: LaunchState, slot: int, freed_by: LaunchState | None) -> None:
        launch = state.launch
        if not state.started:
            state.start = self.clock()
        if freed_by and freed_by is not state and not state.ended:
            state.cause = freed_by.launch.number
        streams = launch.start(state.started, slot)
        state.started += 1
        block = _Block(state, slot, [stream.core for stream in streams], len(streams))
        self._running[block] = None
        for core in block.cores:
            core.launch, core.listeners = launch.number, self._listeners
            core.follows = freed_by.launch.number if freed_by else state.cause
            self._block_of[core] = block
            for observer in self._observers:
                observer.dispatched(core)
        self._streams += streams

    def _end_block(self, block: _Block) -> None:
        state = block.state
        del self._running[block]
        self._blocks_done += 1
        self._ops_done += sum(core.issued for core in block.cores)
        state.ended += 1
        pool = self._pools[state]
        pool.give_back(state.launch.occupies, block.slot)
        self._fill(pool, state)
        if state.ended == state.launch.blocks:
            self._complete(state)

    def _complete(self, state: LaunchState) -> None:
        launch = state.launch
        state.done, state.end = True, self.clock()
        if self._pools.pop(state) is not self._chip:
            return  # its engines may go on
        launch.finish()
        for observer in self._observers:
            observer.completed(launch)
        for follower in state.followers:
            follower.awaiting -= 1
            if not follower.awaiting:
                follower.cause = launch.number
                self._later(follower.launch.latency, partial(self._release, follower))
        while self._awaited and self._awaited[-1].done:
            self._awaited.pop()
            if not self._awaited:
                self._woken_by = launch.number
                self._due.append(self._run_host)
