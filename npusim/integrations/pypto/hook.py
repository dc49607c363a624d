"""Redirects PyPTO, and with it pypto-lib's golden harness, to the card."""

import ctypes
from collections.abc import Callable, Sequence
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from npusim.base.errors import UnsupportedError
from npusim.integrations.card import Card
from npusim.integrations.hooks import Patches
from npusim.integrations.pypto.build import Build
from npusim.memory.host import as_argument

_NO_DEVICE_CODE = '#error "This was built under npusim. Compile it again for a card."\n'
_SEVERAL_CHIPS = "a PyPTO program for several chips"
_OUT_OF_REACH = {
    ("runtime.worker", "ChipWorker.__init__"): "a ChipWorker, which keeps tensors on the card",
    ("ir.distributed_compiled_program", "DistributedCompiledProgram.__call__"): _SEVERAL_CHIPS,
    ("runtime.distributed_runner", "DistributedWorker.__init__"): _SEVERAL_CHIPS,
}
"""PyPTO's other ways to the card, where it has them, and what each is."""


def attach(pypto: ModuleType, card: Card, patches: Patches) -> None:
    """Replace `execute_compiled`, and the step that turns each kernel into C++ for the card.

    With that step gone PyPTO needs no ptoas, and still writes the wrappers and `kernel_config.py`.
    """
    backend, jit = (_module(name) for name in ("backend.pto_backend", "jit.decorator"))
    patches.require(backend or pypto, "_run_ptoas")
    patches.require(jit or pypto, "_ptoas_available")
    patches.replace(backend, "_run_ptoas", _skip_device_code)
    patches.replace(jit, "_ptoas_available", lambda: True)
    execute = _Executor(card)
    for owner in (pypto.runtime, pypto.runtime.runner):
        patches.replace(owner, "execute_compiled", execute)
    for (module, dotted), what in _OUT_OF_REACH.items():
        name, method = dotted.split(".")
        if owner := getattr(_module(module), name, None):
            patches.replace(owner, method, _refusal(card, what))


def _module(name: str) -> ModuleType | None:
    try:
        return import_module(f"pypto.{name}")
    except ImportError:
        return None


def _skip_device_code(pto_path: str, output_path: str, *_: Any, **__: Any) -> None:
    Path(output_path).write_text(_NO_DEVICE_CODE, encoding="utf-8")


def _refusal(card: Card, what: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        hint = "npusim runs a compiled program on one chip, with tensors from the host"
        raise card.refuse(UnsupportedError(f"the script uses {what}", hint=hint))

    return refuse


class _Executor:
    """Stands for `execute_compiled`. A folder is read and compiled once, unless it changes."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._builds: dict[Path, tuple[list[int], Build]] = {}

    def __call__(self, work_dir: str | Path, args: Sequence[Any], **_: Any) -> None:
        with self._card.refusing():
            build = self._build(Path(work_dir))
            result = build.run(*map(_argument, args), **self._card.run_options(build.machine))
        result.kernel = build.name
        self._card.record(result, build.sync)

    def _build(self, folder: Path) -> Build:
        sources = [*folder.glob("orchestration/*.cpp"), *folder.glob("ptoas/*.pto")]
        dates = list(map(attrgetter("st_mtime_ns"), map(Path.stat, sorted(sources))))
        known = self._builds.get(key := folder.resolve())
        if known is None or known[0] != dates:
            self._builds[key] = known = dates, Build(folder, self._card)
        return known[1]


def _argument(given: Any) -> Any:
    """Turn a tensor into an array over its bytes, and a ctypes scalar into NumPy's."""
    if isinstance(given, ctypes._SimpleCData):
        return np.dtype(type(given)).type(given.value)
    if not isinstance(array := as_argument(given), np.ndarray):
        kind = type(given).__name__
        raise UnsupportedError(f"a program is given a {kind}, and takes host tensors and scalars")
    return array
