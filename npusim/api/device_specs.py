"""Reads the specs of SDMA workspaces, templates and arguments for several ranks."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

import numpy as np

from npusim.api.arrays import number
from npusim.api.ranks import PeerTable, PerRank, RankIndex, Window
from npusim.base.errors import InputError, suggestion
from npusim.memory.host import DeviceArgument, PerBlock
from npusim.sdma.workspace import SdmaWorkspace

_WORKSPACE_KEYS = tuple(signature(SdmaWorkspace).parameters)
_TEMPLATE_KEYS = tuple(signature(SdmaWorkspace.session_template).parameters)[1:]
_KEYS = {
    "sdma:workspace": _WORKSPACE_KEYS,
    "sdma:template": _WORKSPACE_KEYS + _TEMPLATE_KEYS,
    "comm:peers": (),
    "comm:rank": (),
}
_TRUTH = {"true": True, "false": False}


def make_device_arguments(specs: Mapping[int, str]) -> dict[int, DeviceArgument]:
    """Make arguments from specs such as `sdma:template:channels=4`. All share one workspace."""
    parsed = {position: _parse(spec) for position, spec in specs.items()}
    sizes: dict[str, Any] = {}
    for _, settings in parsed.values():
        for key in settings.keys() & _WORKSPACE_KEYS:
            size = settings.pop(key)
            if sizes.setdefault(key, size) != size:
                raise InputError(f"the arguments share one workspace, and disagree on its {key}")
    workspace = SdmaWorkspace(**sizes)
    makers: dict[str, Callable[..., DeviceArgument]] = {
        "sdma:workspace": lambda: workspace,
        "sdma:template": workspace.session_template,
        "comm:peers": PeerTable,
        "comm:rank": RankIndex,
    }
    return {position: makers[kind](**settings) for position, (kind, settings) in parsed.items()}


def spread(value: Any, how: str, spec: str) -> DeviceArgument:
    """Spread an array by its first axis. `how` is `blocks`, `ranks`, `window` or `window:RANK`."""
    if not isinstance(value, np.ndarray):
        raise InputError(f"'{spec}' needs an array whose first axis is the rank or the block")
    kind, _, rank = how.partition(":")
    if kind != "window":
        return PerRank(value) if kind == "ranks" else PerBlock(value)
    return Window(value).on(int(rank)) if rank else Window(value)


def _parse(spec: str) -> tuple[str, dict[str, Any]]:
    family, name, *rest = (part.strip() for part in spec.lower().split(":", 2))
    kind = f"{family}:{name}"
    settings: dict[str, Any] = {}
    if kind not in _KEYS:
        hint = suggestion(kind, _KEYS) or f"try {', '.join(_KEYS)}"
        raise InputError(f"cannot read '{spec}'", hint=hint)
    for setting in filter(None, "".join(rest).split(",")):
        key, _, text = (part.strip() for part in setting.partition("="))
        key, known = key.replace("-", "_"), _KEYS[kind]
        if key not in known:
            hint = suggestion(key, known) or f"its settings are {', '.join(known) or 'none'}"
            raise InputError(f"{kind} has no setting '{key}'", hint=hint)
        if key in settings:
            raise InputError(f"'{spec}' gives {key} twice")
        value = number(text)
        settings[key] = _TRUTH.get(text, text) if value is None else value
    return kind, settings
