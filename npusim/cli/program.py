"""`npusim program` runs the whole task graph that PyPTO leaves in a build folder."""

from argparse import ArgumentParser, Namespace

from npusim.cli import job as options
from npusim.cli import run
from npusim.integrations.ptoas import Ptoas
from npusim.integrations.pypto.job import ProgramJob

EXAMPLE = "npusim program build_output/decode --arg seq_lens=lens.npy --timing --sanitize"


def configure(parser: ArgumentParser) -> None:
    about = "what PyPTO compiled. Its orchestration is C++, which runs natively with your rights"
    parser.add_argument("kernel", metavar="BUILD_DIR", help=about)
    options.add_target_options(parser.add_argument_group("machine"))
    add = parser.add_argument_group("launch").add_argument
    add(
        "--arg",
        action="append",
        default=[],
        metavar="[NAME=]SPEC",
        help="a number, a .npy or raw file, or a generator such as random:16x64xf32; "
        "what is not given is zeros, in the shape that the folder records",
    )
    add("--ptoas", metavar="FILE", help="the ptoas that inserts sync")
    add("--no-ptoas", action="store_true", help="assume ideal sync even if ptoas is there")
    add("--sync", choices=["explicit"], help="take the kernels' sync as written")
    add("--max-steps", type=int, metavar="N", help="instructions a core may run")
    run.add_run_options(parser)
    parser.set_defaults(entry=None, encoding=None, mem=[])


def execute(args: Namespace) -> int:
    ptoas = None if args.no_ptoas else Ptoas.find(args.ptoas)
    return run.run_job(args, ProgramJob(**vars(run.job_of(args)), ptoas=ptoas))
