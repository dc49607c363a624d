"""PTODSL, which comes with ptoas: `kernel.compile()[grid, stream](*args)`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from npusim.integrations.card import Card
from npusim.integrations.hooks import Patches
from npusim.integrations.origins import located_text

_SPEC = ("function_name", "target_arch", "mode", "insert_sync", "backend")
_HANDLE = ("_grid", "_compiled.mlir_text", *(f"_compiled._module_spec.{each}" for each in _SPEC))


def attach(module: ModuleType, card: Card, patches: Patches) -> None:
    """Replace the call of a launch handle, and have new ops note the line that made them."""
    texts: dict[Any, str] = {}

    def launch(handle: Any, *args: Any) -> None:
        patches.require(handle, *_HANDLE)
        traced, spec = handle._compiled, handle._compiled._module_spec
        if traced not in texts:
            texts[traced] = _text(traced)
        machine = card.machine(spec.target_arch)
        compiled = card.compile(
            texts[traced], f"{spec.function_name}.pto", machine, _flags(spec, texts[traced])
        )
        card.launch_by_address(compiled, args, spec.function_name, handle._grid)

    patches.replace(module.LaunchHandle, "__call__", launch)
    if ir := sys.modules.get("ptoas.mlir.ir"):
        _locate_ops(ir, patches)


def _flags(spec: Any, text: str) -> list[str]:
    """List the flags that PTODSL would give `ptoas` and that bear on sync or addresses."""
    is_explicit = spec.mode == "explicit"
    flags = [f"--pto-arch={spec.target_arch}"]
    # ptoas prints a module whose parts have different backends only if it is told to use one.
    is_mixed = all(f'pto.backend = "{backend}"' in text for backend in ("emitc", "vpto"))
    if is_mixed or getattr(spec, "jit_source", None) is not None:
        flags.append(f"--pto-backend={spec.backend}")
    if is_explicit:
        flags.append("--pto-level=level3")
    if not is_explicit if spec.insert_sync is None else spec.insert_sync:
        flags.append("--enable-insert-sync")
    return flags


def _text(traced: Any) -> str:
    """Print a traced kernel with its locations. One that was given as text stays as it is."""
    if getattr(traced._module_spec, "jit_source", None) or not hasattr(traced, "mlir_module"):
        return traced.mlir_text()
    return located_text(traced.mlir_module())


def _locate_ops(ir: Any, patches: Patches) -> None:
    """Give each op the script's line as its location, which PTODSL leaves unknown."""
    packages = [sys.modules[name].__path__[0] for name in ("ptodsl", "ptoas")]
    inner = (*(str(Path(each, "_"))[:-1] for each in packages), __file__, contextlib.__file__)

    def located(create: Callable[..., Any]) -> Callable[..., Any]:
        def create_here(*args: Any, loc: Any = None, **kwargs: Any) -> Any:
            frame = sys._getframe()
            while frame.f_back and frame.f_code.co_filename.startswith(inner):
                frame = frame.f_back
            here = ir.Location.file(frame.f_code.co_filename, frame.f_lineno, 0)
            return create(*args, loc=here, **kwargs)

        return create_here

    patches.require(ir, "OpView.build_generic.__func__", "Operation.create")
    build = ir.OpView.build_generic.__func__
    patches.replace(ir.OpView, "build_generic", classmethod(located(build)))
    patches.replace(ir.Operation, "create", staticmethod(located(ir.Operation.create)))
