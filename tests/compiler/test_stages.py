"""Reading dumps: whatever way a compiler prints its passes, each stage is the whole module."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npusim
from npusim.isa.pto.syntax.parser import parse
from npusim.isa.pto.syntax.stages import Dump
from tests.compiler.dumps import after, block, line_at, module, write

CUBE, VECTOR = (f"pto.kernel_kind = #pto.kernel_kind<{kind}>" for kind in ("cube", "vector"))


def versioned(name, version, op="arith.addi"):
    """A function that tells how many passes it has been through."""
    lines = f"%0 = arith.constant {version} : i32", f"%1 = {op} %0, %0 : i32", "return"
    return block(f"func.func @{name}() {{", *lines)


def read(path):
    """Each stage's name, and the version of each of its functions."""
    found = []
    for stage in Dump(path).stages():
        ops = list(parse(stage.text, "", stage.pieces).walk())
        assert all(line_at(op.location) == op.location.text for op in ops[1:])
        found.append(
            (stage.name, [op.attributes["value"] for op in ops if "value" in op.attributes])
        )
    return found


@settings(max_examples=15)
@given(st.permutations("fffggghhh"), st.booleans())
def test_functions_on_threads_are_regrouped_by_pass(tmp_path_factory, order, is_doubled):
    sections = []
    for position, name in enumerate(order):
        version = order[: position + 1].count(name)
        section = after("cse" if version != 2 else "fold", versioned(name, version))
        sections += [section] * (1 + is_doubled) + ["warning: { unbalanced\n  %0 = foo\n"]
    last = module(*(versioned(name, 4) for name in "fgh"))
    path = write(tmp_path_factory.mktemp("dump"), "ptoas -o x\n", *sections, ("inline", last))
    assert read(path) == [
        ("cse", [1] * 3),
        ("fold", [2] * 3),
        ("cse", [3] * 3),
        ("inline", [4] * 3),
    ]


def test_a_function_that_a_pass_left_alone_may_be_missing(tmp_path):
    path = write(
        tmp_path,
        ("start", module(versioned("f", 0), versioned("g", 0))),
        ("second", versioned("f", 2)),
        ("first", versioned("g", 1)),
        ("second", versioned("g", 2)),
    )
    assert read(path) == [("start", [0, 0]), ("first", [0, 1]), ("second", [2, 2])]


def test_the_first_module_that_is_printed_may_be_cpp_already(tmp_path):
    emitted = module('emitc.include "pto.hpp"', block("emitc.func @f() {", "emitc.return"))
    path = write(tmp_path, ("sync", versioned("f", 1)), ("emit", emitted))
    first = next(Dump(path).stages())
    assert first.text.split() == module(versioned("f", 1)).split()


def test_module_scope_shows_one_function_at_a_time_in_the_whole_module(tmp_path):
    steps = [("a", "f", 1, 0), ("b", "f", 2, 0), ("a", "g", 2, 1), ("b", "g", 2, 2)]
    sections = [
        after(
            name, module(versioned("f", f), versioned("g", g)), f" ('func.func' operation: @{on})"
        )
        for name, on, f, g in steps
    ]
    last = after("c", module(versioned("f", 3)), " ('builtin.module' operation)")
    assert read(write(tmp_path, *sections, last)) == [("a", [1, 1]), ("b", [2, 2]), ("c", [3])]


def test_the_halves_of_a_split_kernel_share_a_name(tmp_path):
    def cube(version):
        return versioned("k", version, "arith.muli")

    halves = module(cube(10), attributes=CUBE), module(versioned("k", 20), attributes=VECTOR)
    path = write(
        tmp_path,
        ("whole", versioned("k", 0)),
        ("split", module(*halves)),
        ("cse", versioned("k", 21)),
        ("inline", module(versioned("k", 22), attributes=VECTOR)),
        ("cse", cube(11)),
        ("inline", module(cube(12), attributes=CUBE)),
    )
    assert read(path) == [
        ("whole", [0]),
        ("split", [10, 20]),
        ("cse", [11, 21]),
        ("inline", [12, 22]),
    ]


def test_generic_form_with_aliases_and_quoted_names(tmp_path):
    def generic(version):
        return (
            '"func.func"() <{function_type = (!t) -> (), sym_name = "a-}"}> ({\n^bb0(%arg0: !t):\n'
            f'  %0 = "arith.constant"() <{{value = {version} : i32}}> : () -> i32 loc(#loc)\n'
            '  "func.return"() : () -> ()\n}) {pto.entry} : () -> ()'
        )

    whole = (
        f'!t = i32\n"builtin.module"() ({{\n{generic(1)}\n}}) : () -> ()\n#loc = loc("k.py":7:1)'
    )
    path = write(tmp_path, ("first", whole), ("second", generic(2)))
    assert read(path) == [("first", [1]), ("second", [2])]


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("// -----// IR Dump After (anonymous namespace)::MyPass () //----- //", "MyPass"),
        ("// -----// IR Dump After mlir::pto::(anonymous namespace)::P (my-p) //----- //", "my-p"),
        ("// -----// IR Dump After CSEPass: cse{all=true} //----- //", "cse"),
        ("// -----// IR Dump Before CSE (cse) //----- //", "the pass before cse"),
        ("// *** IR Dump After Canonicalizer ***", "Canonicalizer"),
        ("no line end// -----// IR Dump After CSE (cse) //----- //", "cse"),
    ],
)
def test_headers(tmp_path, header, name):
    assert read(write(tmp_path, f"{header}\n{versioned('f', 1)}")) == [(name, [1])]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_a_dump_saved_on_windows(tmp_path, encoding):
    text = "编译\n" + after("a", versioned("f", 1)) + after("b", module(versioned("f", 2)))
    (path := tmp_path / "dump.txt").write_text(text, encoding, newline="\r\n")
    stages = [(stage.name, stage.section.location.line) for stage in Dump(path).stages()]
    assert stages == [("a", 2), ("b", 9)]


def test_a_folder_is_read_in_the_order_of_its_numbers(tmp_path):
    for number, name in [(10, "a.PTO"), (2, "z.mlir"), (9, "m.pto"), (1, "notes.txt")]:
        (tmp_path / f"{number}_{name}").write_text(module(versioned("f", number)))
    assert read(tmp_path) == [("z", [2]), ("m", [9]), ("a", [10])]


def test_a_tree_of_mlirs_is_read_in_the_order_of_its_counters(tmp_path):
    top = tmp_path / "builtin_module_no-symbol-name"
    (inner := top / "func_func_f").mkdir(parents=True)
    write(inner, ("a", versioned("f", 1)), name="0_0_a.mlir")
    write(top, ("b", module(versioned("f", 2))), name="1_b.mlir")
    write(inner, ("c", versioned("f", 3)), name="1_1_c.mlir")
    write(top, ("d", module(versioned("f", 4))), name="2_d.mlir")
    assert read(tmp_path) == [("a", [1]), ("b", [2]), ("c", [3]), ("d", [4])]
    write(top, ("e", module(versioned("f", 5))), name="1_e.mlir")
    with pytest.raises(npusim.InputError, match="several pipelines"):
        Dump(tmp_path)


FRAGMENTS = [
    *("// -----// IR Dump After A (a) //----- //", "module {", "func.func @f() {", "}", "})"),
    *("// -----// IR Dump After B (b) ('func.func' operation: @f) //----- //", "#a = 1", '"'),
    *("func.func private @g()", "func.func", '"builtin.module"() ({', "return", ""),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25))
def test_any_jumble_is_refused_with_a_message(tmp_path_factory, lines):
    path = write(tmp_path_factory.mktemp("dump"), "\n".join([FRAGMENTS[0], *lines]))
    with pytest.raises(npusim.Error) as caught:
        npusim.bisect(path, 1)
    assert "npusim failed" not in str(caught.value)
