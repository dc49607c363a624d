"""Runs hand-made ops on the AICore's pipes, with no front end."""

from npusim.core.launch import Launch, Stream
from npusim.core.location import Location
from npusim.core.op import Site
from npusim.core.options import Options
from npusim.core.sync import SyncCore
from npusim.machines import load_machine
from npusim.run import execute

SITE = Site("op", Location(line=1))


def new_core(number=0):
    return SyncCore(f"core {number}", "vector", slot=number)


def run(programs, target="a3", settings=(), observers=(), **options):
    """`programs` gives each core's ops."""
    streams = [Stream(core, (op for op in ops)) for core, ops in programs.items()]
    machine = load_machine(target).changed({"launch.cycles": 0, **dict(settings)})
    launch = Launch(start=lambda block, slot: streams)
    return execute([launch], machine, Options(**{"timing": True, **options}), observers)
