"""`npusim sync` repairs and trims a kernel's flags and barriers."""

from argparse import ArgumentParser, Namespace
from typing import Any

from npusim.api.job import Job
from npusim.base.errors import ExitCode
from npusim.base.finding import Finding
from npusim.base.location import Location
from npusim.base.text import plural
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, publish_test, terminal
from npusim.repair import Repair
from npusim.repair.search import repair_with
from npusim.report.files import replacing
from npusim.report.result_json import findings_document, plain
from npusim.report.terminal import Terminal

EXAMPLE = "npusim sync add.pto -o fixed.pto --arg random:64xf32 --arg n=4 --also n=1"
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_FAILURES = {ExitCode.WRONG: "failed", ExitCode.DEADLOCK: "deadlock"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kernel", help="a .pto file")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("-o", "--output", metavar="OUT", help="write the kernel, once it is proved")
    what.add_argument("--check", action="store_true", help="fail if its sync would change")
    parser.add_argument(
        "--also",
        action="append",
        nargs="+",
        type=options.assignment,
        default=[],
        metavar="NAME=SPEC",
        help="one more run, with these arguments changed",
    )
    options.add_machine_options(parser)
    options.add_launch_options(parser)
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)


def execute(args: Namespace) -> int:
    job = options.launch_job(args)
    jobs = [job, *(_varied(job, changes) for changes in args.also)]
    check_outputs(args, [name for each in jobs for name in each.inputs], [args.output])
    first, *others = (each.prepare() for each in jobs)
    sets = [each.args for each in (first, *others)]
    repair = repair_with(first.kernel, sets, first.made_up, first.options)
    code, findings = repair.verdict_code, repair.findings
    is_changed = bool(repair.added or repair.removed)
    status = _FAILURES.get(code, "changed" if is_changed else "ok")
    if args.output and repair.proved:
        with replacing(args.output, binary=True) as file:
            file.write(repair.data)
    screen = terminal(args)
    for line in repair.diff(args.output).split("\n")[:-1]:
        screen.line((line, _COLOURS.get(line[:1], "")))
    screen.findings(findings)
    _summarise(screen, repair, args)
    if args.check and is_changed and repair.proved:
        hangs = repair.before and repair.before.status == "deadlock"
        code = ExitCode.DEADLOCK if hangs else ExitCode.WRONG
        findings = [*_edits(repair), *findings]
    publish_test(args, repair.after.kernel, findings, code)
    publish(args, findings_document(status, findings) | _document(repair), findings)
    return code


def _varied(job: Job, changes: list[tuple[str, str]]) -> Job:
    for name, spec in changes:
        job = job.with_argument(name, spec)
    return job


def _summarise(screen: Terminal, repair: Repair, args: Namespace) -> None:
    before, after = repair.before, repair.after
    subject = f"{after.kernel} on {after.machine}: "
    edit = f", {plural(len(repair.added), 'sync op')} added, {len(repair.removed)} removed"
    if not repair.proved:
        unwritten = f", so {args.output} was not written" if args.output else ""
        screen.prose(subject, ("failed", "bold red"), f"; flags cannot cure this{unwritten}")
        return
    if not (repair.added or repair.removed):
        screen.prose(subject, ("unchanged", "bold green"), ", its sync is right and minimal")
    elif args.check:
        screen.prose(
            subject,
            ("needs repair", "bold red"),
            edit.replace("added", "to add").replace("removed", "to remove"),
        )
    else:
        screen.prose(subject, ("repaired", "bold green"), edit)
    is_whole = all(each.kind not in ("race", "diff", "leftover-flag") for each in repair.findings)
    claim = (
        ": no race, no hang, no flag left, the same bytes" if is_whole else ", but for the above"
    )
    screen.prose(f"  proved in {plural(repair.runs, 'run')}{claim}")
    screen.prose(f"  {after.cycles:,} cycles{'' if before is after else _against(repair)}")


def _against(repair: Repair) -> str:
    """Compare the repaired kernel's cycles with the original's."""
    before, cycles = repair.before, repair.after.cycles or 0
    if before is None or before.status != "ok" or before.cycles is None:
        return "; the original hangs" if before and before.status == "deadlock" else ""
    if any(each.kind == "auto-sync" for each in before.findings):
        return f", against {before.cycles:,} under ideal sync"
    if cycles == before.cycles:
        return ", as before"
    if cycles < before.cycles:
        return f", against {before.cycles:,} before: that saves {before.cycles - cycles:,}"
    return f", against {before.cycles:,} before{', when it lacked sync' * bool(repair.added)}"


def _edits(repair: Repair) -> list[Finding]:
    """Make an error of each edit, for the reports of `--check`."""
    edits = [(op.origin, f"{op.text} is missing here") for op in repair.added]
    edits += [(op.origin, f"{op.text} should go") for op in repair.removed]
    hint, path = "npusim sync -o writes the repaired kernel", repair.after.kernel
    return [
        Finding("sync", "error", message, (Location(path=path, line=line),), hint)
        for line, message in sorted(edits)
    ]


def _document(repair: Repair) -> dict[str, Any]:
    before = repair.before.cycles if repair.before and repair.before.status == "ok" else None
    return {
        "added": plain(repair.added),
        "removed": plain(repair.removed),
        "cycles": repair.after.cycles,
        "cycles_before": before,
        "runs": repair.runs,
    }
