"""`npusim.repair_sync`: gives a `.pto` kernel back with right and minimal sync.

`cases` runs the kernel in program order, on the given arguments and on small trip counts. `search`
has `npusim.ordering` plan the sync, `writing` and `source` carry the plan into the file's own
bytes, and `proof` runs the result under the sanitizer.
"""

from npusim.repair.search import Repair, repair_sync
from npusim.repair.source import SyncOp

__all__ = ["Repair", "SyncOp", "repair_sync"]
