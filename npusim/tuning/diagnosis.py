"""Gathers the causes of a run's time into its profile, and simulates their remedies."""

from collections.abc import Sequence
from dataclasses import replace

from npusim.core.launch import Outcome
from npusim.core.profile import Cause, Remedy
from npusim.core.result import Result
from npusim.machines import Machine
from npusim.run import rare_collections
from npusim.tuning.evidence import Evidence, Suspect
from npusim.tuning.recorder import MAX_STEPS, Recorder
from npusim.tuning.tape import Recording

MAX_CAUSES = 5
LEAST_SPEEDUP = 1.02
"""A remedy that gains less than this is not offered."""
_WORTH_TRYING = 1 / 3
"""A remedy is simulated even if its cause seems to cost only this share of what gets one named."""
_FAITHFUL = 0.01
"""A recording must play back within this share of the run's cycles, or no gain is taken from it."""


@rare_collections()
def diagnose(
    result: Result, machine: Machine, outcome: Outcome, recorder: Recorder, *, remedies: bool
) -> None:
    """Add the causes to a result's profile, if it has one."""
    profile = result.profile
    if profile is None:
        return
    recording, cycles, verdict = None, 0.0, profile.verdict
    if remedies:
        recording = recorder.recording()
        cycles, obstacle = _played_back(recording, outcome, is_full=recorder.is_full)
        if obstacle:
            recording, verdict = None, f"{verdict}\nNo remedy was simulated, because {obstacle}."
    evidence = Evidence(result, profile, machine, outcome, recorder.samples, recording)
    to_try = evidence.floor * (_WORTH_TRYING if recording else 1)
    suspects = [
        each
        for each in _suspects(evidence)
        if each.cycles >= (to_try if each.edit else evidence.floor)
    ]
    suspects = sorted(suspects, key=lambda each: -each.cycles)[:MAX_CAUSES]
    causes = [each.cause for each in suspects]
    if recording:
        causes = _tried(suspects, recording, cycles, result.cycles or 0)
        if not any(cause.remedy for cause in causes):
            verdict += (
                f"\nNo remedy that npusim can simulate gains {LEAST_SPEEDUP - 1:.0%} or more."
            )
    result.profile = replace(profile, verdict=verdict, causes=causes)


def _suspects(evidence: Evidence) -> list[Suspect]:
    if evidence.machine["family"] == "linx":
        from npusim.tuning import linx

        return [*linx.find(evidence)]
    from npusim.tuning import banks, barriers, cores, dependencies, memory, sharing

    if evidence.is_memory_bound and not evidence.recording:
        return [*memory.find(evidence)]  # A sample that runs alone would overrate the rest.
    finders = (memory, cores, sharing, barriers, banks, dependencies)
    return [suspect for finder in finders for suspect in finder.find(evidence)]


def _played_back(recording: Recording, outcome: Outcome, *, is_full: bool) -> tuple[float, str]:
    """Time a recording as it is, or else say why it cannot stand for its run."""
    from npusim.tuning.playback import play

    if is_full:
        return 0, f"the run has more than {MAX_STEPS:,} ops; try it on a smaller problem"
    if any(launch.services for launch in recording.launches):
        return 0, "the run uses SDMA"
    is_aicore = recording.machine["family"] == "aicore"
    if is_aicore and any(s.kind == "poll" for tape in recording.tapes() for s in tape.steps):
        return 0, "a core polls memory"
    cycles, real = play(recording), outcome.cycles or 0
    if cycles is None or abs(cycles - real) > _FAITHFUL * real:
        return 0, "the run's ops take another time when they are played back"
    return cycles, ""


def _tried(
    suspects: Sequence[Suspect], recording: Recording, played: float, real: int
) -> list[Cause]:
    """Simulate each remedy, and leave out the suspects that this clears."""
    from npusim.tuning.playback import play

    causes = []
    for suspect in suspects:
        edited = suspect.edit and play(suspect.edit(recording))
        cycles = round(real * edited / played) if edited else real
        if real >= LEAST_SPEEDUP * cycles:
            remedy = Remedy(suspect.change, cycles, round(real / cycles, 3))
            causes.append(replace(suspect.cause, remedy=remedy))
        elif suspect.is_plain_fact or not edited:
            causes.append(suspect.cause)
    return sorted(causes, key=lambda cause: cause.remedy.cycles if cause.remedy else real)
