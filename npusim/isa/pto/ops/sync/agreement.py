"""The ends of a pipe have to agree: on their slots, their split and each entry's layout."""

from collections.abc import Hashable
from typing import NamedTuple

from npusim.base.errors import KernelError
from npusim.base.finding import Finding
from npusim.core.op import Site
from npusim.isa.pto.hardware.state import AICore, Cluster
from npusim.isa.pto.ops.sync.shares import Share, Split, disagreement


class _Transfer(NamedTuple):
    site: Site
    share: Share


class Agreement:
    """What the ends of one ring have said of it. Get it with `cluster.state(Agreement, key)`."""

    def __init__(self, cluster: Cluster, identity: Hashable) -> None:
        self._device = cluster.device
        self._views: dict[str, tuple[str, Site]] = {}
        self._unmatched: dict[tuple[int, AICore], _Transfer] = {}

    def require_same_slots(self, name: str, site: Site, slots: int, slot_size: int) -> None:
        """Refuse a pipe whose ends differ in the number or the size of its slots."""
        shape = f"slot_num = {slots}, slot_size = {slot_size}"
        self._agree(name, "its slots", shape, site, "set both ends up with the same numbers")

    def require_same_sharing(self, name: str, site: Site, split: Split) -> None:
        """Refuse a pipe that has both split entries and whole ones."""
        sharing = "whole entries" if split.axis is None else "split entries"
        hint = "use split = 0 in every push, pop and free of the pipe, or in none"
        self._agree(name, "split", sharing, site, hint)

    def match(
        self,
        index: int,
        vector: AICore,
        site: Site,
        share: Share,
        *,
        pushes: bool,
        through_gm: bool,
    ) -> None:
        """Compare the push and the pop of one vector core's part of an entry.

        Either may be issued first, since a pop need not stop the scalar unit.
        """
        own = _Transfer(site, share)
        other = self._unmatched.pop((index, vector), None)
        if other is None:
            self._unmatched[index, vector] = own
            return
        push, pop = (own, other) if pushes else (other, own)
        if flaw := disagreement(push.share, pop.share, through_gm=through_gm):
            places = pop.site.location.labelled("pops"), push.site.location.labelled("pushes")
            self._device.report(Finding("layout", "warning", flaw.message, places, flaw.hint))

    def _agree(self, name: str, topic: str, view: str, site: Site, hint: str) -> None:
        first_view, first_site = self._views.setdefault(topic, (view, site))
        if view != first_view:
            places = site.location.labelled(view), first_site.location.labelled(first_view)
            message = (
                f"two ops on {name} disagree about {topic}: "
                f"{view} here, and {first_view} at {first_site.location.brief}"
            )
            raise KernelError(message, *places, hint=hint)
