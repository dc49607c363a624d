"""Runs the cores' streams in simulated time, on SimPy."""

from collections.abc import Sequence
from importlib import import_module

from simpy import Environment

from npusim.core.launch import Outcome, Stream
from npusim.core.observer import Observer
from npusim.core.options import Options
from npusim.core.path import PathObserver
from npusim.machines import Machine
from npusim.pipes.model import Model, Process
from npusim.run.dispatch import Action, Dispatcher

MODELS = {
    "aicore": ("npusim.pipes.aicore.model", "AICoreModel"),
    "linx": ("npusim.pipes.linx.model", "LinxModel"),
}
"""The module and class of each machine family's timing model. Only the one in use is imported."""


def run_timed(
    dispatcher: Dispatcher,
    machine: Machine,
    options: Options,
    observers: Sequence[Observer],
    outcome: Outcome,
) -> None:
    """Run until nothing can move. The outcome is filled in even if the kernel faults."""
    env = Environment()
    dispatcher.clock = lambda: env.now
    module, name = MODELS[machine["family"]]
    model: Model = getattr(import_module(module), name)(env, machine, options, observers)

    def start(streams: list[Stream]) -> None:
        for stream in streams:
            env.process(drive(stream))

    def drive(stream: Stream) -> Process:
        yield from model.run(stream)
        outcome.cycles = env.now
        start(dispatcher.ended(stream.core))

    def resume(cycles: float, action: Action) -> Process:
        yield env.timeout(cycles)
        outcome.cycles = env.now
        start(dispatcher.resume(action))

    def launch() -> Process:
        yield env.timeout(0 if dispatcher.host else model.launch_cycles)  # each task pays its own
        start(dispatcher.begin())

    def defer(cycles: float, action: Action) -> None:
        env.process(resume(cycles, action))

    dispatcher.defer, dispatcher.queues = defer, model.queues
    env.process(launch())
    try:
        env.run()
    except BaseException as copy:
        raise _original(copy)  # noqa: B904 (it keeps its own cause)
    finally:
        outcome.launch_cycles = model.launch_cycles
        outcome.stalls, outcome.units = model.stalls(), model.usage()
        outcome.load = model.load()
        for observer in observers:
            if isinstance(observer, PathObserver):
                observer.load = outcome.load
        if dispatcher.cores:  # a scalar unit issues ahead of the clock
            issues = [op.issued for stall in outcome.stalls for op in stall.queue]
            outcome.cycles = max([env.now, *issues])
        if dispatcher.services:
            outcome.drain_cycles = env.now


def _original(error: BaseException) -> BaseException:
    """Recover a process's own exception from the bare copy of it that SimPy raises."""
    while error.__cause__ is not None and type(error.__cause__) is type(error):
        error = error.__cause__
    return error
