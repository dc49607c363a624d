"""Lets torch's CPU tensors pass for tensors on the device `npu`.

A tensor is on the card if its storage was made for `npu`, or computed from one that was. Moving it
either way copies it, as on a card. Only the stand-in `torch_npu` imports this module.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakSet

import torch

from npusim.integrations.hooks import Patches
from npusim.integrations.pointers import Memory


class NpuTensors(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sees every call of torch, and runs those that name `npu` on the CPU."""

    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self._memory = memory
        self._on_card: WeakSet[Any] = WeakSet()
        self._default: object = None
        self._device = torch.device("npu:0")
        self._special: dict[object, Callable[..., Any]] = {
            torch.Tensor.to: self._to,
            torch.Tensor.cpu: lambda tensor, **kwargs: self._to(tensor, "cpu", **kwargs),
            torch.Tensor.data_ptr: self._data_ptr,
            torch.Tensor.device.__get__: lambda t: self._device if self._has(t) else t.device,
        }

    def install(self, patches: Patches) -> None:
        """Start to see torch's calls, and give tensors what `torch_npu` would."""
        set_default = torch.set_default_device

        def set_default_device(device: object) -> None:
            self._default = device if _is_npu(device) else None
            set_default(None if self._default else device)

        patches.replace(torch, "set_default_device", set_default_device)
        patches.replace(torch.Tensor, "is_npu", property(lambda t: t.device.type == "npu"))
        for owner in (torch.Tensor, torch.nn.Module):
            patches.replace(owner, "npu", lambda thing, *args, **kwargs: thing.to("npu"))
        patches.undo.enter_context(self)

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if special := self._special.get(function):
            return special(*args, **kwargs)
        device = kwargs.get("device")
        if not (self._on_card or self._default or device):
            return function(*args, **kwargs)
        inputs = [each.untyped_storage() for each in _tensors([*args, *kwargs.values()])]
        is_factory = not inputs and function is not torch.device
        if _is_npu(device) or (self._default and device is None and is_factory):
            result = function(*args, **({**kwargs, "device": "cpu"} if device else kwargs))
            if device and not self._has(result):
                # `as_tensor` shares the caller's array or tensor, which a card cannot.
                result = result.clone() if function in (torch.as_tensor, torch.asarray) else result
            return self._put(result, inputs)
        result = function(*args, **kwargs)
        follows = device is None and any(each in self._on_card for each in inputs)
        return self._put(result, inputs) if follows else result

    def _has(self, thing: Any) -> bool:
        return any(each.untyped_storage() in self._on_card for each in _tensors([thing]))

    def _put(self, result: Any, inputs: Sequence[Any] = ()) -> Any:
        """Count a result's new storages as the card's."""
        made = (each.untyped_storage() for each in _tensors([result]))
        self._on_card.update(each for each in made if each not in inputs)
        return result

    def _to(self, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        first = args[0] if args else None
        if isinstance(first, torch.Tensor):
            device, args = "npu" if self._has(first) else first.device, (first.dtype, *args[1:])
        elif isinstance(first, str | int | torch.device):
            device, args = first, args[1:]
        else:
            device = kwargs.pop("device", None)
        was_on_card = self._has(tensor)
        to_card = was_on_card if device is None else _is_npu(device)
        if args and not isinstance(args[0], torch.dtype | None):
            args = args[1:]  # `non_blocking`, with no type before it
        moved = tensor.to("cpu" if to_card else device, *args, **kwargs)
        if moved is tensor and to_card != was_on_card:
            moved = tensor.clone()
        return self._put(moved) if to_card else moved

    def _data_ptr(self, tensor: Any) -> int:
        self._memory.remember(tensor.untyped_storage(), is_on_host=not self._has(tensor))
        return tensor.data_ptr()


def _is_npu(device: object) -> bool:
    return isinstance(device, int) or str(device).partition(":")[0] == "npu"


def _tensors(things: Sequence[Any]) -> Iterator[Any]:
    """Yield the dense tensors among some values, and in the lists among them."""
    for thing in things:
        for each in thing if isinstance(thing, list | tuple) else (thing,):
            if isinstance(each, torch.Tensor) and torch._C._has_storage(each):
                yield each
