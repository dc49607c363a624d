"""Writes new sync ops in the syntax of the file that they go into."""

from typing import Literal

from npusim.base.location import Location
from npusim.isa.pto.syntax.tree import Value
from npusim.ordering.outline import BUFFER, Sync

Style = Literal["angles", "quotes", "generic"]
_FLAGS: dict[Style, str] = {
    "angles": "pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{event}>]",
    "quotes": 'pto.{verb}_flag["PIPE_{source}", "PIPE_{target}", "EVENT_ID{event}"]',
    "generic": '"pto.{verb}_flag"() <{{dst_pipe = #pto.pipe<PIPE_{target}>, '
    "event_id = #pto.event<EVENT_ID{event}>, src_pipe = #pto.pipe<PIPE_{source}>}}> : () -> ()",
}
_COMPUTED_FLAGS: dict[Style, str] = {
    "angles": "pto.{verb}_flag_dyn[<PIPE_{source}>, <PIPE_{target}>, {event}]",
    "quotes": 'pto.{verb}_flag_dyn["PIPE_{source}", "PIPE_{target}", {event}]',
    "generic": '"pto.{verb}_flag_dyn"({event}) <{{dst_pipe = #pto.pipe<PIPE_{target}>, '
    "src_pipe = #pto.pipe<PIPE_{source}>}}> : (index) -> ()",
}


def style_of(text: str) -> Style:
    """Tell whether a file in custom syntax writes its flags' pipes in quotes."""
    return "quotes" if '_flag["' in text and "_flag[<" not in text else "angles"


def style_at(usual: Style, where: Location) -> Style:
    """Choose the style for sync that goes beside an op, which may be in generic syntax."""
    is_generic = (where.text or "").startswith('"', (where.column or 1) - 1)
    return "generic" if is_generic else usual


def spelt(sync: Sync, style: Style) -> str:
    """Write a barrier, a set or a wait."""
    if sync.verb == "barrier":
        if style == "generic":
            return f'"pto.barrier"() <{{pipe = #pto.pipe<PIPE_{sync.pipe}>}}> : () -> ()'
        return f"pto.barrier <PIPE_{sync.pipe}>"
    is_computed = isinstance(sync.event, Value)
    event = sync.event.name if isinstance(sync.event, Value) else sync.event
    if sync.pair == BUFFER:
        name = "pto.get_buf" if sync.verb == "wait" else "pto.rls_buf"
        return f'{name}{"_dyn" * is_computed} "PIPE_{sync.pipe}", {event}, 0'
    source, target = sync.pair
    template = (_COMPUTED_FLAGS if is_computed else _FLAGS)[style]
    return template.format(verb=sync.verb, source=source, target=target, event=event)


def spelt_fence(order: str, style: Style) -> str:
    """Write a `pto.mem_bar`."""
    if style == "generic":
        return f'"pto.mem_bar"() <{{kind = #pto.membar<{order}>}}> : () -> ()'
    return f'pto.mem_bar "{order}"'
