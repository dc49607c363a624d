"""`npusim why` follows one element back to the inputs."""

from argparse import ArgumentParser, Namespace

from npusim.api.session import graded, make_options
from npusim.api.unchecked import made_up_note
from npusim.api.why import parse_element, why
from npusim.base.errors import ExitCode
from npusim.cli import job as options
from npusim.cli.output import add_report_options, check_outputs, publish, terminal
from npusim.report.provenance import show_trail, trail_document
from npusim.report.result_json import findings_document

EXAMPLE = "npusim why add.pto 'y[21,77]' --arg x.npy --arg zeros:64x128xf32"


def configure(parser: ArgumentParser) -> None:
    options.add_kernel_options(parser)
    parser.add_argument(
        "element",
        help="an element of an argument or a symbol, such as 'q[21,77]' or 'out:64x64xf32[3,4]', "
        "or of any value after a line, such as '%%sum[5,0]@81,block=0,iteration=2'",
    )
    path = parser.add_argument_group("path")
    path.add_argument(
        "--follow",
        action="append",
        default=[],
        metavar="NAME",
        help="head for an input, such as r or 'r[1,1]', or take an operand, such as %%tr",
    )
    path.add_argument("--unfold", action="store_true", help="show every step of a loop")
    options.add_launch_options(parser)
    options.add_mode_options(parser, "a race then gives a stale value")
    options.add_finding_options(parser)
    add_report_options(parser)


def execute(args: Namespace) -> int:
    element, has_place, at = args.element.partition("@")
    place, index = parse_element(element)
    job = options.launch_job(args, **options.mode_of(args))
    check_outputs(args, job.inputs)
    prepared = job.prepare()
    trail = why(
        prepared.kernel,
        *prepared.args,
        place=place,
        index=index,
        follow=args.follow,
        at=at if has_place else None,
        **prepared.options,
    )
    result, screen = trail.result, terminal(args)
    status, findings = (result.status, result.findings) if result else ("ok", [])
    chosen = make_options(job.options)
    note = made_up_note(prepared.kernel.program.parameters(chosen), prepared.made_up)
    findings = graded([*findings, *note], chosen)
    screen.findings(findings)
    show_trail(screen, trail, fold=not args.unfold)
    publish(args, findings_document(status, findings) | trail_document(trail), findings)
    return result.verdict_code if result else ExitCode.CLEAN
