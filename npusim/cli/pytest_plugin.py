"""`pytest --npusim` runs tests with npusim in place of the card. `pytest_npusim.py` loads it."""

import pickle
import shlex
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from io import StringIO
from typing import Any

import pytest

from npusim.base.errors import Error, ExitCode
from npusim.cli import card as shared
from npusim.cli.job import add_finding_options
from npusim.cli.output import add_report_options, check_outputs, guarded, publish
from npusim.integrations.card import Card, findings_of, verdict_of
from npusim.integrations.hooks import hooked
from npusim.report.files import STANDARD_OUTPUT
from npusim.report.terminal import Terminal

_PREFIX = "npusim_"


class _Options:
    """Takes the options of `npusim exec`, and adds each to pytest as `--npusim-NAME`.

    The plain `--NAME` works too, unless pytest, a plugin or a conftest file has taken it.
    """

    def __init__(self, parser: pytest.Parser, args: Sequence[str]) -> None:
        self._group = parser.getgroup("npusim")
        self._free = {
            word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]
        }

    def add_argument_group(self, title: str) -> "_Options":
        return self

    def add_argument(self, flag: str, **settings: Any) -> None:
        self._group.addoption(f"--npusim{flag[1:]}", *self._free & {flag}, **settings)


class Plugin:
    """Fails each test whose launches have an error, and sums up the launches at the end."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._card = Card()
        self._args = Namespace()
        self._failed_early = False
        self._code: ExitCode | None = None
        """What `npusim exec` would return. It stays None if there is nothing to sum up."""
        undo = ExitStack()
        config.add_cleanup(undo.close)
        undo.enter_context(hooked(self._card))
        config.pluginmanager.register(self, "npusim-card")

    def add_options(self, parser: pytest.Parser, args: Sequence[str]) -> None:
        """Add the card's options, once the conftest files have added theirs."""
        options: Any = _Options(parser, args)
        shared.add_card_options(options)
        add_finding_options(options)
        add_report_options(options)

    def pytest_configure(self, config: pytest.Config) -> None:
        given = vars(config.option).items()
        own = {name.removeprefix(_PREFIX): each for name, each in given if name.startswith(_PREFIX)}
        self._args = args = Namespace(**own)
        if STANDARD_OUTPUT in (args.json, args.report):
            raise pytest.UsageError("npusim: pytest has standard output, so name a file")
        try:
            check_outputs(args, [*config.args, args.target or "."], [args.report])
            shared.set_up(self._card, args)
        except (Error, OSError) as error:
            raise pytest.UsageError(f"npusim: {error}") from None

    def pytest_collection_finish(self) -> None:
        """Note whether a launch failed while modules were imported, since no test will for it."""
        self._failed_early = bool(verdict_of(self._card.launches, self._card.refusals))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._judging(item, "setup"):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._judging(item, "call"):
            yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._judging(item, "teardown"):
            yield

    @contextmanager
    def _judging(self, item: pytest.Item, phase: str) -> Iterator[None]:
        """Fail one phase of a test if a launch in it has an error, whatever the test made of it."""
        card = self._card
        launched, refused = len(card.launches), len(card.refusals)

        def complaint() -> str:
            launches, refusals, text = card.launches[launched:], card.refusals[refused:], StringIO()
            if verdict_of(launches, refusals):
                Terminal(guarded(self._args, text)).findings(findings_of(launches, refusals))
            return text.getvalue().rstrip()

        try:
            yield
        except (Error, pytest.skip.Exception):
            if not complaint():
                raise
        except Exception:
            item.add_report_section(phase, "npusim", complaint())
            raise
        if text := complaint():
            raise pytest.fail.Exception(text, pytrace=False) from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Take over what one of pytest-xdist's workers has launched."""
        if sent := getattr(node, "workeroutput", {}).get("npusim"):
            launches, refusals, drawn, failed_early = pickle.loads(sent)
            self._card.launches += launches
            self._card.refusals += refusals
            self._failed_early |= failed_early
            if drawn:
                self._card.offer_to_draw(drawn)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        card, config = self._card, self._config
        if hasattr(config, "workeroutput"):
            sent = card.launches, card.refusals, card.drawn, self._failed_early
            config.workeroutput["npusim"] = pickle.dumps(sent)
        elif not config.option.collectonly:
            is_idle = not (card.launches or card.refusals)
            if is_idle:
                card.refusals.append(shared.nothing_launched("the tests"))
            if is_idle or self._failed_early:
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            code = verdict_of(card.launches, card.refusals) or ExitCode.WRONG
            self._code = code if session.exitstatus else ExitCode.CLEAN  # errors may be xfail

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._code is None:
            return
        card, text = self._card, StringIO()
        findings = findings_of(card.launches, card.refusals)
        if card.launches and not self._failed_early:  # the errors are in their tests' reports
            findings = [each for each in findings if each.severity != "error"]
        shared.show(Terminal(guarded(self._args, text)), "npusim", card, findings, self._code)
        terminalreporter.section("npusim")
        terminalreporter.write(text.getvalue())

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        if self._code is None:
            return
        card, findings = self._card, findings_of(self._card.launches, self._card.refusals)
        with chdir(config.invocation_params.dir):
            command = shlex.join(["pytest", *map(str, config.invocation_params.args)])
            shared.draw(card, self._args.report, "the launches of the tests", self._code, command)
            publish(self._args, shared.document(card.launches, findings, self._code), findings)
