"""pto-dsl's `@jit`. Its package is also named `ptodsl`."""

from types import ModuleType
from typing import Any

from npusim.integrations.card import Card
from npusim.integrations.hooks import Patches
from npusim.integrations.origins import located_text

_WRAPPER = ("_fn", "_sig", "_meta_data", "_block_dim", "_enable_insert_sync")
_TARGET = "a2"
_BUILT_AS_MIXED = {"launch.vectors": "both"}
"""pto-dsl builds every kernel as a mixed one, so a vector section runs on both vector cores."""


def attach(module: ModuleType, card: Card, patches: Patches) -> None:
    """Replace the call of a function that `@jit` has wrapped."""
    texts: dict[Any, str] = {}

    def launch(wrapper: Any, *args: Any, stream_ptr: object = None) -> None:
        patches.require(wrapper, *_WRAPPER)
        given, name = wrapper._sig.bind(*args), wrapper._fn.__name__
        given.apply_defaults()
        if wrapper not in texts:
            traced = module.to_ir_module(meta_data=wrapper._meta_data)(wrapper._fn)
            texts[wrapper] = located_text(traced)
        machine = card.machine(_TARGET, _BUILT_AS_MIXED)
        flags = ["--enable-insert-sync"] if wrapper._enable_insert_sync else []
        compiled = card.compile(texts[wrapper], f"{name}.pto", machine, flags)
        card.launch_by_address(compiled, given.args, name, wrapper._block_dim)

    patches.replace(module.JitWrapper, "__call__", launch)
