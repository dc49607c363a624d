"""The ends of a pipe have to agree. PTOAS refuses a kernel in which they do not."""

from collections.abc import Hashable

from npusim.base.errors import KernelError
from npusim.core.op import Site
from npusim.isa.pto.hardware.state import Cluster
from npusim.isa.pto.ops.sync.ring import Ring, Split


def require_same_ring(ring: Ring) -> None:
    """Refuse a pipe whose ends differ in the number or the size of its slots."""
    shape = f"slot_num = {ring.slots}, slot_size = {ring.slot_size}"
    _agree(ring, "its slots", shape, ring.site, "set both ends up with the same numbers")


def require_same_sharing(ring: Ring, site: Site, split: Split) -> None:
    """Refuse a pipe that has both split entries and whole ones."""
    sharing = "whole entries" if split.axis is None else "split entries"
    hint = "use split = 0 in every push, pop and free of the pipe, or in none"
    _agree(ring, "split", sharing, site, hint)


def _agree(ring: Ring, topic: str, view: str, site: Site, hint: str) -> None:
    views = ring.core.cluster.state(_first_views)
    first_view, first_site = views.setdefault((ring.identity, topic), (view, site))
    if view != first_view:
        places = site.location.labelled(view), first_site.location.labelled(first_view)
        message = (
            f"two ops on {ring.name} disagree about {topic}: "
            f"{view} here, and {first_view} at {first_site.location.brief}"
        )
        raise KernelError(message, *places, hint=hint)


def _first_views(cluster: Cluster) -> dict[Hashable, tuple[str, Site]]:
    return {}
