"""A core's cross-core ids, which the kernel has to share with its pipes and with `pto.syncall`."""

from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.isa.pto.hardware.state import AICore

IDS = 16
"""Each core has this many ids. The hardware keeps the low bits of a larger one."""


def reserve(core: AICore, number: int, user: str, location: Location, *, intra: bool) -> None:
    """Note who waits on one of a core's ids: the kernel itself, a pipe or `pto.syncall`."""
    users = core.state(_users, intra, number % IDS)
    if user in users:
        return
    users[user] = location.labelled(f"{user} waits on it")
    if len(users) > 1:
        names, places = list(users)[-2:], tuple(users.values())[-2:]
        message = (
            f"{' and '.join(names)} both wait on {id_name(number % IDS, intra)}, "
            "so either can take the other's signal"
        )
        hint = (
            "pipes take two ids for each direction, from flag_base or 0, and pto.syncall 11 to 14"
        )
        core.device.report(Finding("shared-id", "warning", message, places, hint))


def _users(core: AICore, intra: bool, number: int) -> dict[str, Location]:
    return {}


def id_name(number: int, intra: bool) -> str:
    """What reports call an id."""
    return f"intra-block flag {number}" if intra else f"cross-core counter {number}"
