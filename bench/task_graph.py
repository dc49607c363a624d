"""Compares a PyPTO program's tasks and time with what the card recorded in its build folder.

    python bench/task_graph.py BUILD_DIR --arg seq_lens=lens.npy

The folder needs `dfx_outputs/deps.json`, and for the times `dfx_outputs/*_swimlane_records.json`.
Both times run from the start of the first task to the end of the last.
"""

import json
import resource
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

from npusim.integrations.ptoas import Ptoas
from npusim.integrations.pypto.job import ProgramJob
from npusim.integrations.pypto.manifest import read_config


def recorded_graph(folder):
    """Give each task's number by its id, its kernel's name, and the edges between tasks.

    An edge from an allocation is left out, since that ends as it is submitted.
    """
    record = json.loads((folder / "dfx_outputs/deps.json").read_text())
    numbers = {int(task["task_id"]): number for number, task in enumerate(record["tasks"])}
    kernels = {number: entry.name for number, entry in read_config(folder).kernels.items()}
    names = [kernels.get(max(task["kernel_ids"]), "join") for task in record["tasks"]]
    pairs = [(int(edge["pred"]), int(edge["succ"])) for edge in record["edges"]]
    return numbers, names, {(numbers[a], numbers[b]) for a, b in pairs if a in numbers}


def recorded_spans(folder, numbers):
    """Yield the number of each block's task, and the block's start and end in microseconds."""
    for path in sorted(folder.glob("dfx_outputs/*_swimlane_records.json"))[:1]:
        record = json.loads(path.read_text())
        per_us = record["metadata"]["clock_freq_hz"] / 1e6
        for _, task, _, start, end, *_ in record["aicore_tasks"]:
            yield numbers[task], start / per_us, end / per_us


def by_kernel(spans, tasks):
    """Give the first start and the last end of each kernel, from the first start of all."""
    origin, times = min(start for _, start, _ in spans), defaultdict(list)
    for number, start, end in spans:
        times[tasks[number].name] += [start - origin, end - origin]
    return {name: (min(each), max(each)) for name, each in times.items()}


def compare_times(result, spans):
    tasks, mhz = result.tasks, result.clock_mhz
    ours = [(n, task.start / mhz, task.end / mhz) for n, task in enumerate(tasks) if task.kernel]
    card, simulated = by_kernel(spans, tasks), by_kernel(ours, tasks)
    print(f"{'us':24}{'card':>16}{'npusim':>16}")
    for name, (start, end) in simulated.items():
        first, last = card.get(name, (0, 0))
        print(f"{name:24}{first:8.0f}{last:8.0f}{start:8.0f}{end:8.0f}")
    want, got = (max(end for _, end in each.values()) for each in (card, simulated))
    print(f"time: {got:.0f} us against {want:.0f} on the card, {got / want - 1:+.1%}")


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--arg", action="append", default=[], metavar="NAME=SPEC")
    parser.add_argument("--no-ptoas", action="store_true")
    args = parser.parse_args()
    numbers, names, edges = recorded_graph(args.folder)
    ptoas = None if args.no_ptoas else Ptoas.find()
    job = ProgramJob(kernel=str(args.folder), args=args.arg, options={"values": False}, ptoas=ptoas)
    result = job.prepare().run()
    print(*result.findings, sep="\n")
    if result.status != "ok":
        return 1
    ours = {(earlier, n) for n, task in enumerate(result.tasks) for earlier in task.after}
    same = sum(name.startswith(t.name) for name, t in zip(names, result.tasks, strict=False))
    print(f"tasks: {len(result.tasks)}, of which {same} match the {len(names)} recorded")
    print(f"edges: {len(ours)}, with {len(edges - ours)} missing and {len(ours - edges)} extra")
    agrees = ours == edges and same == len(names) == len(result.tasks)
    if agrees and (spans := list(recorded_spans(args.folder, numbers))):
        compare_times(result, spans)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"cost: {time.process_time():.0f} s of CPU and {peak} MiB, without the compilers")
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
