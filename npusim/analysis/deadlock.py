"""Says why nothing can move."""

from npusim.core.finding import Finding
from npusim.core.launch import Outcome
from npusim.machines import Machine


def explain_deadlock(outcome: Outcome, machine: Machine) -> list[Finding]:
    """The blocked heads of all queues."""
    heads = tuple(stall.queue[0].site.location for stall in outcome.stalls)
    return [Finding("deadlock", "error", f"nothing can move on {machine.name}", heads)]
