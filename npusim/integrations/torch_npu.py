"""A stand-in for `torch_npu`: `torch.npu`, and a device `npu` whose tensors are in host memory."""

import ctypes
import sys
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from npusim.base.errors import InputError, UnsupportedError
from npusim.integrations.card import Card
from npusim.integrations.hooks import Patches

_NO_EFFECT = ("set_device", "synchronize", "empty_cache", "set_compile_mode", "set_option", "init")
_ASSUMED_TARGET = "a2"
"""The chip that a script is told of if the user names none: pto-dsl's, whose scripts ask."""


class Stream:
    """Every stream is the same one, on which a launch has ended by the time that it returns."""

    _as_parameter_ = ctypes.c_void_p(0)
    npu_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def synchronize(self, *args: Any) -> None:
        """Wait for nothing."""

    wait_stream = wait_event = synchronize


class Event:
    """A mark between launches, on the card's simulated clock."""

    def __init__(self, card: Card, enable_timing: bool = False, **kwargs: Any) -> None:
        self._card = card
        self._launches: int | None = None
        if enable_timing:
            card.options["timing"] = True

    def record(self, stream: Stream | None = None) -> None:
        """Note how many launches have been made."""
        self._launches = len(self._card.launches)

    def elapsed_time(self, end: "Event") -> float:
        """Give the simulated milliseconds of the launches between this event and a later one."""
        if self._launches is None or end._launches is None:
            raise InputError("elapsed_time needs two events that have been recorded")
        between = self._card.launches[self._launches : end._launches]
        return sum(launch.result.time_us or 0 for launch in between) / 1000

    def query(self) -> bool:
        """Say that the launches before the event have ended."""
        return True

    synchronize = wait = Stream.synchronize


def attach(module: ModuleType, card: Card, patches: Patches) -> None:
    """Fill the empty module `torch_npu`. For `torch`, import that, as torch 2.5 and later do."""
    if module.__name__ == "torch":
        if hasattr(module, "_import_device_backends"):
            import_module("torch_npu")
        return
    # torch calls `_autoload` during its own import if the real torch_npu is installed.
    vars(module).update(_autoload=_nothing, __getattr__=partial(_lacking, "torch_npu"))
    torch = import_module("torch")
    patches.require(torch, "overrides.TorchFunctionMode", "utils.rename_privateuse1_backend")
    from npusim.integrations.npu_tensors import NpuTensors

    torch.utils.rename_privateuse1_backend("npu")
    npu = _npu_module(card, torch)
    vars(module).update(npu=npu)
    for name in ("torch.npu", "torch_npu.npu"):
        sys.modules[name] = npu
        patches.undo.callback(sys.modules.pop, name, None)
    patches.replace(torch, "npu", npu)
    NpuTensors(card.memory).install(patches)


def _npu_module(card: Card, torch: ModuleType) -> ModuleType:
    def properties(device: object = None) -> SimpleNamespace:
        machine = card.machine(_ASSUMED_TARGET)
        cores = machine["cores"]
        return SimpleNamespace(name=machine.name, cube_core_num=cores, vector_core_num=2 * cores)

    npu = ModuleType("torch.npu")
    vars(npu).update(
        dict.fromkeys((*_NO_EFFECT, "manual_seed_all"), _nothing),
        config=SimpleNamespace(),
        is_available=lambda: True,
        is_initialized=lambda: True,
        _is_in_bad_fork=lambda: False,
        device_count=lambda: 1,
        current_device=lambda: 0,
        manual_seed=torch.default_generator.manual_seed,
        get_device_properties=properties,
        get_device_name=lambda device=None: properties().name,
        Stream=Stream,
        current_stream=Stream,
        default_stream=Stream,
        stream=nullcontext,
        device=nullcontext,
        Event=partial(Event, card),
        __getattr__=partial(_lacking, "torch.npu"),
    )
    return npu


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


class _LackingError(UnsupportedError, AttributeError):
    """The stand-in has no such name. `hasattr` takes this for a plain no."""


def _lacking(owner: str, name: str) -> Any:
    hint = "the vendor's own operators and tools need a card; compute references with plain torch"
    raise _LackingError(f"npusim's stand-in for torch_npu has no {owner}.{name}", hint=hint)
