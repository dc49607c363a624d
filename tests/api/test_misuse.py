"""Whatever a caller passes, the answer is a result or an `npusim.Error` that can be pickled."""

import os
import pickle
import re
from contextlib import contextmanager
from dataclasses import fields

import numpy as np
import pytest

import npusim
from tests.support import EXAMPLES, add_kernel, load_text

ODD = [
    *(None, True, -1, 1.5, 10**30, "2", "", "a\0b", "x" * 300, b"x", [], [3], ("a", "b", "c")),
    *({1: 2}, {None: np.zeros(4)}, {"cores": "0x" + "f" * 400}, object(), np.float32(2)),
    *(np.array(2), np.zeros(0), np.zeros(3), np.zeros(512, object), np.zeros(512, "U1")),
    np.ma.masked_all(512, np.float32),
    np.broadcast_to(np.float32(1), (1 << 28, 1 << 28)),
]


@contextmanager
def only_our_errors():
    errors = []
    try:
        yield
    except npusim.Error as error:
        errors.append(error)
    for error in errors:
        assert pickle.loads(pickle.dumps(error)).findings == error.findings
        assert str(error)


def buffers():
    return [np.zeros(512, np.float32) for _ in range(3)]


@pytest.fixture(scope="module")
def kernel():
    return load_text(add_kernel())


@pytest.mark.parametrize("name", [field.name for field in fields(npusim.Options)] + ["observers"])
def test_odd_options(kernel, name):
    for value in ODD:
        with only_our_errors():
            kernel.run(*buffers(), **{name: value})


@pytest.mark.parametrize("name", ["entry", "memory", "dump", "stack_top", "files", "mount"])
def test_odd_options_of_an_elf(name):
    elf = npusim.load(EXAMPLES / "linx/matmul.elf")
    for value in ODD:
        with only_our_errors():
            elf.run(max_steps=1, **{name: value})


def test_odd_arguments(kernel):
    for value in ODD:
        with only_our_errors():
            kernel.run(*buffers()[:2], value)


@pytest.mark.parametrize("name", ["path", "target", "settings", "encoding"])
def test_odd_ways_to_load(name):
    for value in ODD:
        with only_our_errors():
            npusim.load(**{"path": EXAMPLES / "linx/matmul.elf", name: value})


@pytest.mark.parametrize(
    "name", ["block_bytes", "channel_idx", "per_channel", "comm_block_offset", "layout"]
)
def test_odd_templates(name):
    for value in ODD:
        with only_our_errors():
            npusim.SdmaWorkspace().session_template(**{name: value})


def test_a_wrong_option_is_named_and_a_loose_one_is_understood(kernel):
    with pytest.raises(npusim.InputError, match="blocks must be a whole number, not '2'"):
        kernel.run(*buffers(), blocks="2")
    with pytest.raises(npusim.InputError, match="timing must be True or False"):
        kernel.run(*buffers(), timing="no")
    options = npusim.Options(suppress="race", blocks=np.int64(2), entry=["cube", "vector"])
    assert (options.suppress, options.blocks, options.entry) == (("race",), 2, ("cube", "vector"))


def test_paths_may_be_bytes_and_settings_nested():
    path = os.fsencode(EXAMPLES / "pto/vector_add.pto")
    assert npusim.load(path, settings={"buffers": {"ub": 4096}}).machine["buffers.ub"] == 4096


def test_a_kernel_file_has_the_one_limit_that_the_docs_give(tmp_path):
    pages = [
        (EXAMPLES.parent / "docs" / name).read_text()
        for name in ("commands.md", "pto.md", "linx.md")
    ]
    (limit,) = {
        int(re.search(r"(?:kernel file|\| (?:A f|F)ile \|) (\d+) MiB", page)[1]) for page in pages
    }
    path, kernel = tmp_path / "k.pto", b"func.func @k() { return }\n//"
    path.write_bytes(kernel.ljust(limit << 20))
    assert npusim.load(path).run().status == "ok"
    path.write_bytes(kernel.ljust((limit << 20) + 1))
    with pytest.raises(npusim.LimitError, match=f"{limit} MiB"):
        npusim.load(path)
