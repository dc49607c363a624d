"""JUnit XML, which every CI system can show."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from npusim.base.finding import Finding
from npusim.report.files import replacing
from npusim.report.text import printable


class Case(NamedTuple):
    """One test case, which fails if any of its findings is an error."""

    name: str
    findings: Sequence[Finding]
    seconds: float = 0


def write_junit(target: str | Path, suite: str, cases: Sequence[Case]) -> None:
    """Write the cases to a file as one JUnit test suite."""
    root = ElementTree.Element("testsuite", name=printable(suite), tests=str(len(cases)))
    for case in cases:
        attributes = {"name": printable(case.name), "time": f"{case.seconds:.3f}"}
        element = ElementTree.SubElement(root, "testcase", attributes, classname=printable(suite))
        lines = [printable(f"{each.severity}[{each.kind}]: {each}") for each in case.findings]
        error = next((each for each in case.findings if each.severity == "error"), None)
        if error:
            summary = {"type": error.kind, "message": printable(error.message)}
            ElementTree.SubElement(element, "failure", summary).text = "\n".join(lines)
        elif lines:
            ElementTree.SubElement(element, "system-out").text = "\n".join(lines)
    root.set("failures", str(len(root.findall("testcase/failure"))))
    ElementTree.indent(root)
    with replacing(target, binary=True) as file:
        ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)
