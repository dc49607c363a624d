"""A build folder of PyPTO's, ready to run."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from npusim.api.device import Device
from npusim.api.session import graded, make_options
from npusim.base.errors import InputError
from npusim.base.finding import Finding
from npusim.core.result import Result
from npusim.integrations.card import FOR_REAL_SYNC, IDEAL, Card, Compiled
from npusim.integrations.pypto.kernels import Kernels, Unit
from npusim.integrations.pypto.manifest import Declared, read_config, read_parameters
from npusim.integrations.pypto.orchestration import Orchestration
from npusim.integrations.pypto.runtime import Runtime
from npusim.integrations.pypto.tensors import DATA_TYPES, MAX_DIMS, Buffer, format_named
from npusim.isa.numerics.formats import Array
from npusim.machines import Machine


class Build:
    """Reading the folder runs none of its code. `run` compiles and runs its orchestration."""

    def __init__(self, folder: Path, card: Card) -> None:
        self.folder = folder
        self._config = config = read_config(folder)
        self.name = config.source.stem
        self._orchestration = Orchestration(config.source, config.entry)
        self._kernels = Kernels(folder, config.kernels, card)
        self.machine: Machine = card.machine(self._kernels.target)
        self._used: dict[str, Compiled] = {}

    @cached_property
    def parameters(self) -> list[Declared]:
        """The program's parameters, as far as the folder records them."""
        return read_parameters(self.folder, self._orchestration.text)

    @property
    def sync(self) -> str:
        """Where the sync of the last run's kernels came from. Any ideal sync makes it ideal."""
        kinds = {each.sync for each in self._used.values()}
        return kinds.pop() if len(kinds) == 1 else IDEAL

    def run(
        self, *args: Array | np.generic, observers: Sequence[Any] = (), **options: Any
    ) -> Result:
        """Run on arrays, which are updated in place, and NumPy scalars.

        The options are those of `Device.run`. `sync="explicit"` takes the kernels as written.
        """
        chosen, device = make_options(options), Device(self.machine)
        arrays = [arg for arg in args if isinstance(arg, np.ndarray)]
        scalars = [arg for arg in args if not isinstance(arg, np.ndarray)]
        buffers = self._buffers(arrays)
        for buffer in buffers:
            device.name(buffer.data, buffer.name)
        self._used = {}

        def unit(ids: tuple[int, ...]) -> Unit:
            found = self._kernels.unit(ids, self.machine, adds_sync=chosen.sync != "explicit")
            self._used[found.name] = found.compiled
            return found

        runtime = Runtime(device, unit, buffers, has_values=chosen.values)
        transfers = _Transfers(buffers, self._config.directions)
        if chosen.values:
            runtime.before_write = transfers.save
        with self._orchestration.start() as child, closing(runtime.serve(child)) as host:
            child.send([self.machine["cores"], *_described(buffers, arrays, scalars)])
            if chosen.values:
                transfers.copy_in()
            result = device.run(host=host, observers=observers, **options | {"check": False})
            result.output = child.printed() + result.output
        refused = [finding for each in self._used.values() for finding in each.findings]
        more = [*runtime.findings, *refused, *transfers.copy_back()]
        found = [_reworded(finding) for finding in result.findings]
        result.kernel, result.findings = str(self.folder), graded([*found, *more], chosen)
        return result

    def _buffers(self, arrays: Sequence[Array]) -> list[Buffer]:
        """Make a buffer of each array. One that is given twice is one buffer."""
        names = [each.name for each in self.parameters if each.shape is not None]
        if names and len(names) != len(arrays):
            raise InputError(f"the program takes {len(names)} tensors, and got {len(arrays)}")
        known: dict[tuple[int, int, str], Buffer] = {}
        buffers = []
        for position, (array, recorded) in enumerate(zip_longest(arrays, names)):
            name, element = recorded or f"tensor {position}", format_named(array.dtype.name)
            if element is None or element not in DATA_TYPES.values():
                raise InputError(f"{name} holds {array.dtype}, which PyPTO's runtime does not take")
            if not array.flags.c_contiguous or array.ndim > MAX_DIMS:
                raise InputError(f"{name} must be contiguous, with at most {MAX_DIMS} axes")
            key = array.ctypes.data, array.size, element.name
            buffers.append(known.setdefault(key, Buffer(name, element, array.reshape(-1))))
        return buffers


def _reworded(finding: Finding) -> Finding:
    """Take the blame for a prefetch that was dropped, and give advice that fits a program."""
    if finding.kind == "failed-post" and "is not an SdmaWorkspace" in finding.message:
        message = "tasks have no SDMA engine, so this prefetch is left out of the time"
        return Finding("unsupported", "note", message, finding.locations)
    return replace(finding, hint=FOR_REAL_SYNC) if finding.kind == "auto-sync" else finding


def _described(
    buffers: Sequence[Buffer], arrays: Sequence[Array], scalars: Sequence[np.generic]
) -> list[int]:
    """List the numbers from which `native/main.cpp` makes the program's arguments."""
    types, numbers = list(DATA_TYPES.values()), [len(buffers)]
    for buffer, array in zip(buffers, arrays, strict=True):
        shape = array.shape or (1,)
        numbers += [types.index(buffer.element), len(shape), *shape]
    bits = [int.from_bytes(scalar.tobytes(), "little") for scalar in scalars]
    return [*numbers, len(bits), *bits]


class _Transfers:
    """Has the effect of the runtime's copies between the host and the card, without making them.

    It copies no `OUT` tensor to the card, and no `IN` tensor back.
    """

    def __init__(self, buffers: Sequence[Buffer], directions: Sequence[str]) -> None:
        self._directions: dict[Buffer, str] = {}
        for buffer, direction in zip(buffers, directions, strict=False):
            is_mixed = self._directions.get(buffer, direction) != direction
            self._directions[buffer] = "INOUT" if is_mixed else direction
        self._saved: dict[Buffer, Array] = {}

    def copy_in(self) -> None:
        """Forget what the host has in the outputs."""
        for buffer, direction in self._directions.items():
            if direction == "OUT":
                buffer.data.view(np.uint8)[:] = 0

    def save(self, buffer: Buffer) -> None:
        """Keep the host's copy of an input that may be about to change."""
        if self._directions.get(buffer) == "IN" and buffer not in self._saved:
            self._saved[buffer] = buffer.data.view(np.uint8).copy()

    def copy_back(self) -> list[Finding]:
        """Give the host its inputs as they were, and say which the program had changed."""
        findings = []
        for buffer, saved in self._saved.items():
            if not np.array_equal(now := buffer.data.view(np.uint8), saved):
                now[:] = saved
                message = f"the program changes its input {buffer.name}, which is not copied back"
                hint = "declare it as pl.InOut if the host needs the result"
                findings.append(Finding("arguments", "note", message, hint=hint))
        return findings
