"""Runs hand-made ops on the AICore's pipes, with no front end."""

from functools import cache

from npusim.base.location import Location
from npusim.core.launch import Launch, Stream
from npusim.core.op import Site
from npusim.core.options import Options
from npusim.core.sync import SyncCore
from npusim.machines import load_machine
from npusim.run import execute

SITE = Site("op", Location(line=1))


def new_core(number=0):
    return SyncCore(f"core {number}", "vector", slot=number)


@cache
def _machine(settings):
    return load_machine("a3").changed({"launch.cycles": 0, **dict(settings)})


def run(programs, settings=(), observers=(), **options):
    """`programs` gives each core's ops."""
    streams = [Stream(core, (op for op in ops)) for core, ops in programs.items()]
    machine = _machine(tuple(dict(settings).items()))
    launch = Launch(start=lambda block, slot: streams)
    return execute([launch], machine, Options(**{"timing": True, **options}), observers)
