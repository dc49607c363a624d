"""Plants bugs in the kernel that docs/ci.md checks, and runs each recipe as the page has it."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import npusim
from tests.support import EXAMPLES
from tests.test_docs import BLOCK, ROOT, commands_in

KERNEL = Path("examples/pto/vector_add.pto")
SECTIONS = {
    title: BLOCK.findall(text)
    for title, _, text in (
        part.partition("\n") for part in (ROOT / "docs/ci.md").read_text().split("\n## ")
    )
}
PLANTS = {
    "nothing": ("return", "return"),
    "a dropped flag": (r".*_flag\[<PIPE_MTE2>, <PIPE_V>.*", ""),
    "a dropped flag between trips": (r".*_flag\[<PIPE_V>, <PIPE_MTE2>.*", ""),
    "every flag dropped": (r".*pto\.\w+_flag.*", ""),
    "a wrong value": ("pto.tadd", "pto.tsub"),
    "a slowdown": (r".*pto\.tload.*\n", r"\g<0>" * 16),
}


def passes(cli, section):
    """Whether each command and test of a section ends well. A refusal would prove nothing."""
    for language, title, body in SECTIONS[section]:
        if title:
            Path(title).write_text(body)
        if language == "python":
            exec(body, names := {})
            try:
                for name in [name for name in names if name.startswith("test_")]:
                    names[name]()
            except (npusim.KernelError, AssertionError):
                return False
        for line in commands_in(language, body) if language in ("sh", "yaml") else ():
            program, *words = shlex.split(line, comments=True)
            if program == "npusim" and (output := cli(*words)).code:
                assert output.code in (1, 3), output
                assert "error[input]" not in output.out
                return False
    return True


@pytest.mark.parametrize("plant", PLANTS)
def test_each_recipe_fails_on_each_bug(cli, in_process, plant):
    shutil.copytree(EXAMPLES, "examples")
    assert passes(cli, "# npusim in CI")
    text, count = re.subn(*PLANTS[plant], KERNEL.read_text())
    assert count
    KERNEL.write_text(text)
    recipes = ("With GitHub Actions", "With pytest", "With a suite")
    outcomes = {recipe: passes(cli, recipe) for recipe in recipes}
    assert outcomes == dict.fromkeys(recipes, plant == "nothing")
