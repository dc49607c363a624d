"""What `npusim exec` and `pytest --npusim` share: the card's options, and its summary."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import Any

from npusim.api.session import make_options
from npusim.base.finding import Cell, Finding, Table
from npusim.base.text import as_path, plural
from npusim.cli.job import add_target_options, anchored_target, suppressed
from npusim.cli.output import echo
from npusim.core.result import Result
from npusim.integrations.card import Card, Launch, findings_of
from npusim.integrations.hooks import HOOKS
from npusim.integrations.origins import reworded
from npusim.integrations.ptoas import Ptoas
from npusim.report.result_json import findings_document, result_document
from npusim.report.summary import Headline, cause_text
from npusim.report.tasks import critical_path, task_table
from npusim.report.terminal import Terminal, race_caveat

MAX_ROWS = 20
STATUSES = ("ok", "failed", "error", "deadlock", "error")
"""The status of a whole script, by its exit code."""


def add_card_options(group: Any) -> None:
    """Add the options that say how launches are simulated, apart from those for findings."""
    add = group.add_argument
    add("--timing", action="store_true", help="simulate time: cycles, hangs and why")
    add("--sanitize", action="store_true", help="also look for races")
    add("--check-floats", action="store_true", help="find the first NaN or infinity")
    add("--remedies", action="store_true", help="simulate what would make it faster")
    add("--report", metavar="FILE", help="draw the failed or else the longest launch, in HTML")
    add("--max-steps", type=int, metavar="N", help="instructions a core may run")
    add("--ptoas", metavar="FILE", help="the ptoas that inserts sync and places tiles")
    add("--no-ptoas", action="store_true", help="assume ideal sync even if ptoas is there")
    add("--keep", metavar="DIR", help="save the .pto text of each kernel that is simulated")
    add_target_options(group)


def set_up(card: Card, args: Namespace) -> None:
    """Give a card what the user asked for, and refuse mistakes before the script starts."""
    card.target, card.settings = anchored_target(args), dict(args.set)
    card.options = {
        "timing": args.timing or bool(args.report),
        "sanitize": args.sanitize,
        "check_floats": args.check_floats,
        "explain": True,
        "remedies": args.remedies,
        "strict": args.strict,
        "suppress": suppressed(args),
        "max_steps": args.max_steps,
    }
    make_options(card.options)
    card.echo = partial(echo, args)
    if card.target or card.settings:
        card.machine("a5")
    card.ptoas = None if args.no_ptoas else Ptoas.find(args.ptoas)
    if args.keep:
        card.keep = as_path(args.keep, "--keep").absolute()
        card.keep.mkdir(parents=True, exist_ok=True)
    if args.report:
        from npusim.analysis.activity import report_observers

        card.observers = report_observers


def nothing_launched(who: str) -> Finding:
    """Say that a script or a set of tests, whatever it printed, has shown nothing."""
    known = "; ".join(hook.versions for hook in HOOKS if hook.adapter != "torch_npu")
    hint = f"npusim sees launches made in this process by: {known}"
    return Finding("input", "error", f"{who} launched no kernel through npusim", hint=hint)


def show(terminal: Terminal, name: str, card: Card, findings: Sequence[Finding], code: int) -> None:
    """Print the findings, a row for each kernel, where the time went, and the outcome."""
    results = [launch.result for launch in card.launches]
    terminal.findings(findings)
    if results:
        terminal.table(_table(card.launches))
        terminal.line()
    if results and not code:
        _explain(terminal, max(results, key=lambda result: result.cycles or 0))
    facts = ["1 launch" if len(results) == 1 else f"{len(results):,} launches"]
    if time := sum(result.time_us or 0 for result in results):
        facts.append(f"{time:,.2f} us on the card")
    if warnings := sum(finding.severity == "warning" for finding in findings):
        facts.append(plural(warnings, "warning"))
    outcome = STATUSES[code], "bold red" if code else "bold green"
    caveat = race_caveat(findings) if card.options["sanitize"] else ""
    terminal.prose(f"{name}: ", outcome, "".join(f", {fact}" for fact in facts), caveat)


def _explain(terminal: Terminal, result: Result) -> None:
    """Say what bounds a timed launch: its chain of tasks, or else its units and ops."""
    if result.tasks and result.cycles:
        terminal.table(task_table(result))
        terminal.line()
        terminal.prose(f"{result.kernel}: {critical_path(result)}")
    elif result.profile:
        places = [site.location for site in result.profile.sites]
        terminal.prose(f"{result.kernel}: {reworded(result.profile.verdict, places)}")
    for cause in result.profile.causes if result.profile else ():
        gain = f"\n  gain: {cause.remedy.speedup:.2f}x, as simulated" if cause.remedy else ""
        terminal.prose(reworded(cause_text(cause) + gain, cause.locations))


def _table(launches: Sequence[Launch]) -> Table:
    """Sum the launches of each kernel. Of many kernels, the failed and the longest are shown."""
    groups: dict[tuple[str, str, str], list[Launch]] = {}
    for launch in launches:
        key = launch.result.kernel, launch.result.machine, launch.sync
        groups.setdefault(key, []).append(launch)
    rows: list[tuple[Any, ...]] = []
    for key, group in groups.items():
        results = [launch.result for launch in group]
        code = max(result.verdict_code for result in results)
        cycles = sum(result.cycles or 0 for result in results)
        time = sum(result.time_us or 0 for result in results)
        rows.append((*key, len(results), STATUSES[code], float(cycles), time))
    title = ""
    if len(rows) > MAX_ROWS:
        title = f"{MAX_ROWS} of {len(rows):,} kernels; the output of --json has them all"
        rows = sorted(rows, key=lambda row: (row[4] == "ok", -row[6]))[:MAX_ROWS]
    columns = ("kernel", "machine", "sync", "launches", "result", "cycles", "us")
    width = len(columns) if any(row[5] for row in rows) else -2
    cells: tuple[tuple[Cell, ...], ...] = tuple(row[:width] for row in rows)
    return Table(title, columns[:width], cells)


def document(launches: Sequence[Launch], findings: Sequence[Finding], code: int) -> dict[str, Any]:
    """Make the JSON object of a script: its status, all its findings, and each launch's result."""
    results = [{**result_document(launch.result), "sync": launch.sync} for launch in launches]
    return {**findings_document(STATUSES[code], findings), "launches": results}


def draw(card: Card, target: str | None, name: str, code: int, command: str) -> None:
    """Write the HTML report, if one was asked for, under the outcome of the whole script."""
    if not target:
        return
    from npusim.report.html import Script, write_failure, write_html

    outcome = Headline(f"{name}: ", STATUSES[code], "", ", with no launch to show")
    refusals = findings_of([], card.refusals)
    if card.drawn is None:
        write_failure(target, outcome, refusals, command)
        return
    result = card.drawn.result
    which = "first launch that failed" if result.verdict_code else "longest launch"
    outcome = outcome._replace(facts=f"; this page shows its {which}, of {len(card.launches):,}")
    script = Script(outcome, refusals)
    write_html(target, result, command=command, sanitized=card.options["sanitize"], script=script)
