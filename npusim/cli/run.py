"""`npusim run` runs one kernel, and writes its outputs and reports."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from npusim.api.goldens import Golden
from npusim.api.job import Job
from npusim.cli import job as options
from npusim.cli import pictures
from npusim.cli.output import (
    add_report_options,
    check_outputs,
    publish,
    publish_test,
    save_array,
    terminal,
)
from npusim.report.result_json import result_document

EXAMPLE = "npusim run add.pto --arg x.npy --arg zeros:64xf32 --timing --golden y=want.npy"


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    options.add_launch_options(parser)
    add_run_options(parser)
    parser.add_argument_group("looking inside").add_argument(
        "--watch",
        action="append",
        default=[],
        metavar="VALUE@PLACE",
        help="print a tile, register or scalar after a line or a PC, as in %%sum@81; "
        "add ,block=N ,core=NAME ,iteration=N or ,if=CONDITION to narrow it, "
        "and ,save=FILE to save it",
    )


def add_run_options(parser: ArgumentParser) -> None:
    """Add the options for the mode, the values and the reports, which `program` shares."""
    mode = options.add_mode_options(parser, "cycles, hangs and why")
    mode.add_argument("--remedies", action="store_true", help="simulate what would make it faster")
    mode.add_argument("--no-values", action="store_true", help="count cycles without moving data")
    mode.add_argument("--no-fast-forward", action="store_true", help="step every trip of a loop")
    values = parser.add_argument_group(
        "values",
        "A PLACE is an argument's name or position from 0, or an ELF's symbol or address.\n"
        "It may also be an on-chip buffer at the end of a block: l0a, or ub+0x100@2 for block 2.\n"
        "Add a type where the data has none: out:64x64xf32.",
    )
    options.add_pairs(values, "--out", "--dump", metavar="PLACE=FILE", help="save as .npy or raw")
    options.add_pairs(
        values, "--golden", metavar="PLACE=SPEC", help="compare; SPEC may end in ,rtol=X,atol=X"
    )
    values.add_argument("--rtol", type=float, metavar="X", help="relative tolerance")
    values.add_argument("--atol", type=float, metavar="X", help="absolute tolerance")
    options.add_finding_options(parser)
    add_report_options(parser, junit=True)
    pictures.configure(parser)


def execute(args: Namespace) -> int:
    return run_job(args, job_of(args))


def job_of(args: Namespace) -> Job:
    """Make the job that the options describe."""
    job = options.launch_job(
        args,
        timing=args.timing or args.schedule is not None or bool(pictures.targets(args)),
        sanitize=args.sanitize,
        check_floats=args.check_floats,
        values=not args.no_values,
        fast_forward=not args.no_fast_forward,
        schedule=args.schedule,
        explain=True,
        remedies=args.remedies,
    )
    places = [place for place, _ in args.out]
    goldens = [Golden.parse(place, text) for place, text in args.golden]
    return replace(job, golden=goldens, outputs=places, rtol=args.rtol, atol=args.atol)


def run_job(args: Namespace, job: Job) -> int:
    """Run a job, write what the options ask for, and give the exit code."""
    files, watching = [name for _, name in args.out] + pictures.targets(args), None
    if getattr(args, "watch", None):
        from npusim.cli.watch import Watching

        watching = Watching(args.watch)
        files += watching.files
    check_outputs(args, job.inputs, files)
    prepared = job.prepare()
    if watching:
        watching.join(prepared)
    result = pictures.run(prepared, args)
    watched = watching.report(terminal(args)) if watching else {}
    terminal(args).result(result, sanitized=args.sanitize)
    if result.status == "ok":
        for place, name in args.out:
            save_array(name, prepared.outputs[place])
    publish_test(args, result.kernel, result.findings, result.verdict_code)
    publish(args, result_document(result) | watched, result.findings)
    return result.verdict_code
