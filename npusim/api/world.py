"""Sets up the devices of a launch: their windows, their SDMA queues and the engines behind them."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from npusim.api.ranks import PeerTable, PeerWindow, PerRank, RankIndex, Window
from npusim.base.errors import InputError
from npusim.core.launch import Launch, Stream
from npusim.core.observer import Detail, Observer
from npusim.core.options import Options
from npusim.isa.program import Program
from npusim.isa.pto.hardware.state import Device
from npusim.isa.pto.program import PtoProgram
from npusim.isa.pto.translate.entry import find_roles
from npusim.machines import Machine
from npusim.machines.records import PEER_TABLE, TEMPLATES
from npusim.memory.host import Mapped
from npusim.memory.space import Allocation, Bytes, Space
from npusim.sdma.engine import Channel
from npusim.sdma.monitor import QueueMonitor, ScratchMonitor
from npusim.sdma.workspace import Installed, SdmaWorkspace, SessionTemplate


def launch_devices(
    program: Program, machine: Machine, args: Sequence[Any], options: Options, detail: Detail
) -> tuple[list[Launch], list[Observer]]:
    """One launch for each rank, and the observers that watch their queues."""
    if not isinstance(program, PtoProgram):
        raise InputError("only `.pto` kernels take SDMA workspaces and arguments for several ranks")
    world = _World(program, machine, args, options, detail)
    launches = [world.launch(device) for device in world.devices]
    world.open_windows()
    return launches, [*world.monitors, ScratchMonitor()] if world.monitors else []


class _World:
    """The devices of one run. Windows come first in each GM, so they lie alike on every rank."""

    def __init__(
        self,
        program: PtoProgram,
        machine: Machine,
        args: Sequence[Any],
        options: Options,
        detail: Detail,
    ) -> None:
        self._program, self._args = program, args
        self._uses = program.sdma_uses(options)
        self._location = find_roles(program.module, options.entry)[0].function.location
        names = [parameter.name for parameter in program.parameters(options)]
        self._names = names + [f"argument {n}" for n in range(len(names), len(args))]
        spread = [arg.window if isinstance(arg, PeerWindow) else arg for arg in args]
        counts = sorted({len(arg.values) for arg in spread if isinstance(arg, PerRank)}) or [1]
        if len(counts) > 1:
            raise InputError(f"the arguments are for {' and for '.join(map(str, counts))} ranks")
        self.devices = [
            Device(machine, options, Space("gm", rank=rank), counts[0], detail)
            for rank in range(counts[0])
        ]
        self.monitors: list[Observer] = []
        self._installed: dict[tuple[SdmaWorkspace, Device], Installed] = {}
        self._windows: dict[Window, list[Allocation]] = {}
        for name, arg in zip(self._names, spread, strict=False):
            if isinstance(arg, Window) and arg not in self._windows:
                self._windows[arg] = [_map_window(each, name, arg) for each in self.devices]

    def launch(self, device: Device) -> Launch:
        """The kernel on one device, with a stream for each channel of its workspaces."""
        args = [self._place(device, position) for position in range(len(self._args))]
        launch = self._program.launch_on(device, args)
        for (workspace, owner), parts in self._installed.items():
            if owner is device:
                numbers = range(workspace.channels)
                channels = [Channel(parts, n, device.machine, device.prefix) for n in numbers]
                launch.services += [self._serve(device, each) for each in channels]
                self.monitors.append(QueueMonitor(channels))
        return launch

    def _serve(self, device: Device, channel: Channel) -> Stream:
        ops = channel.serve(self._location)
        if Detail.INSTRUCTIONS in device.detail and device.options.values:
            from npusim.isa.pto.tracing.issued import traced_engine

            ops = traced_engine(device, channel, ops)
        return Stream(channel, ops)

    def open_windows(self) -> None:
        """Let every device reach the others' windows, and nothing else of theirs."""
        for allocations in self._windows.values():
            for allocation, device in product(allocations, self.devices):
                if allocation.space is not device.gm:
                    device.gm.expose(allocation)

    def _place(self, device: Device, position: int) -> Any:
        match arg := self._args[position]:
            case Window():
                return self._window(arg, device.rank)
            case PeerWindow():
                return self._window(arg.window, arg.rank)
            case PerRank():
                return arg.values[device.rank]
            case RankIndex():
                return device.rank
            case PeerTable():
                return self._peer_table(device)
            case SdmaWorkspace() | SessionTemplate():
                return self._queues(device, position, arg)
            case np.ndarray() if len(self.devices) > 1:
                shared = arg.view()
                shared.flags.writeable = False
                return shared
        return arg

    def _window(self, window: Window, rank: int) -> Mapped:
        return Mapped(self._windows[window][rank].base, window.values[rank])

    def _queues(self, device: Device, position: int, arg: SdmaWorkspace | SessionTemplate) -> Any:
        use, name = self._uses.get(position), self._names[position]
        workspace = arg if isinstance(arg, SdmaWorkspace) else arg.workspace
        if use and (use == "workspace") != (arg is workspace):
            wanted = "the workspace itself" if use == "workspace" else "a session template"
            raise InputError(f"{name} needs {wanted}, and got {arg}", self._location)
        if (workspace, device) not in self._installed:
            self._installed[workspace, device] = workspace.install(device.host)
        parts = self._installed[workspace, device]
        if isinstance(arg, SdmaWorkspace):
            return Mapped(parts.control.base, parts.control.data)
        syntaxes = [each for each in (use, *self._uses.values()) if each in TEMPLATES]
        return arg.pack(next(iter(syntaxes), None), parts.table.base)

    def _peer_table(self, device: Device) -> Bytes:
        table, windows = np.zeros(1, PEER_TABLE), list(self._windows.values())
        table["rank"], table["ranks"] = device.rank, len(self.devices)
        if windows:
            table["window_bytes"] = windows[-1][0].end - windows[0][0].base
            for field in ("windows_in", "windows_out"):
                table[field][0, : len(self.devices)] = [each.base for each in windows[0]]
        return table.view(np.uint8)


def _map_window(device: Device, name: str, window: Window) -> Allocation:
    (address,) = device.host.map([(f"{name} of rank {device.rank}", window.values[device.rank])])
    return device.gm.find(address, address + 1)
