"""Launches that run side by side share core names and line numbers, but no findings."""

from npusim.analysis.divergence import Tracer
from npusim.api.session import observers_for, simulate
from npusim.core.observer import Observer
from npusim.core.options import Options
from tests.pto.sync.kernels import Sketch, sections

RACE = "load a x 0\nadd b a a"
HANG = "wait MTE2 V 0\nbarrier ALL"


def together(*bodies, observers=(), **keywords):
    """Run each body from a file of its own, and return the paths and the result."""
    options = Options(**{"sync": "explicit", "check": False, "timing": True} | keywords)
    sketches = [Sketch(body) for body in bodies]
    kernels = [sketch.load() for sketch in sketches]
    launches = [
        kernel.program.launch(kernel.machine, sketch.args, options)
        for kernel, sketch in zip(kernels, sketches, strict=True)
    ]
    result = simulate(
        "together",
        launches,
        kernels[0].machine,
        options,
        [*observers_for(kernels[0].machine, options), *observers],
    )
    return [str(kernel.path) for kernel in kernels], result


def paths_of(result, kind):
    return sorted(each.locations[0].path for each in result.findings if each.kind == kind)


class Launches(Observer):
    def __init__(self):
        self.seen = set()

    def issued(self, op):
        self.seen.add((op.site.location.path, op.core.launch))


def test_a_core_knows_its_launch():
    paths, _ = together("fill a", "fill a", observers=[launches := Launches()], blocks=2)
    assert launches.seen == {(paths[0], 0), (paths[1], 1)}


def test_races_at_the_same_lines_of_two_files_are_two_findings():
    paths, result = together(RACE, RACE, sanitize=True)
    assert paths_of(result, "race") == sorted(paths)
    assert [finding.count for finding in result.errors] == [1, 1]


def test_a_block_is_checked_at_its_end_though_the_same_block_of_another_launch_hangs():
    paths, result = together("set V MTE2 0", HANG, sanitize=True)
    assert paths_of(result, "leftover-flag") == [paths[0]]


def test_hangs_at_the_same_lines_of_two_files_are_two_findings():
    paths, result = together(HANG, HANG)
    assert paths_of(result, "deadlock") == sorted(paths)


def test_a_core_waits_for_the_peer_in_its_own_launch():
    abandoned = sections("", "pto.sync.wait <PIPE_MTE2>, 0\nbarrier ALL")
    paths, result = together(abandoned, sections("wait MTE2 MTE1 0\nbarrier ALL", ""))
    messages = {each.locations[0].path: each.message for each in result.errors}
    assert "cube has reached the end of its program" in messages[paths[0]]


def test_the_reads_of_two_files_are_traced_apart():
    paths, _ = together("load a x 0", "load a x 0", observers=[tracer := Tracer()])
    sources = [source for (source, _), _ in tracer.checksums]
    assert sorted((launch, place[0]) for launch, *_, place in sources) == list(enumerate(paths))
