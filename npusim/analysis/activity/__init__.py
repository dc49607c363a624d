"""Records what the HTML report draws.

`report_observers(machine)` go to a timing run, and leave its `Result.activity`, `lifetimes` and
`roofline` for `report.html.write_html`.
"""

from npusim.analysis.activity.recorder import Recorder
from npusim.analysis.occupancy import Occupancy
from npusim.analysis.roofline import RooflineCounter
from npusim.core.observer import Observer
from npusim.machines import Machine


def report_observers(machine: Machine) -> list[Observer]:
    """Make the observers that a run needs in order to be drawn."""
    return [Recorder(machine), Occupancy(), RooflineCounter(machine)]
