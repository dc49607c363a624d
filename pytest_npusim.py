"""Adds `--npusim` to pytest, from outside the package so that other runs import none of npusim."""

from collections.abc import Generator

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("npusim").addoption(
        "--npusim",
        action="store_true",
        help="run kernels on npusim in place of the card; with --help, list its options",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, object, None]:
    # pytest rewrites the asserts of every package that ships a plugin, which slows its import.
    getattr(early_config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("npusim")
    if not early_config.known_args_namespace.npusim:
        yield
        return
    from npusim.cli.pytest_plugin import Plugin

    plugin = Plugin(early_config)  # before the conftest files, which may import torch_npu
    yield
    plugin.add_options(parser, args)
