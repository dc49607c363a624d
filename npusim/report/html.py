"""One self-contained page for a run. The kernel's text reaches it only as JSON strings."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from npusim.base.finding import Finding, Table
from npusim.core.result import Result
from npusim.report.files import replacing
from npusim.report.page.charts import buffer_charts, roofline_chart
from npusim.report.page.findings import Marker, finding_data, table_data
from npusim.report.page.ops import timeline_data
from npusim.report.page.source import Listing
from npusim.report.summary import Headline, headline, sections
from npusim.report.text import printable

PAGE = Path(__file__).with_name("page")
STYLES = ("page", "summary", "timeline", "inspector")
SCRIPTS = (
    *("dom", "occupancy", "ops", "state", "rows", "actions"),
    *("paint", "overlay", "timeline", "toolbar", "details", "source"),
    *("findings", "charts", "summary", "keys", "main"),
)
"""The page's scripts, which share one scope. Each may use those before it as it loads."""
MAX_FINDINGS = 500


class Script(NamedTuple):
    """How a script that launched a run ended, and what went wrong in it outside any run."""

    headline: Headline
    findings: Sequence[Finding]


def write_html(
    target: str | Path,
    result: Result,
    *,
    command: str = "",
    sanitized: bool = False,
    script: Script | None = None,
) -> None:
    """Write the page for a run that `report_observers` watched."""
    assert result.activity
    listing = Listing(result, result.activity)
    marker = Marker(result, result.activity, listing)
    headlines, findings = [headline(result, sanitized=sanitized)], result.findings
    if script:
        headlines, findings = [script.headline, *headlines], [*script.findings, *findings]
    document = {
        "headlines": headlines,
        "command": command,
        "output": result.output,
        "sections": {
            name: table_data(part) if isinstance(part, Table) else part
            for name, part in sections(result).items()
        },
        **_findings(findings, marker),
        "files": listing.files,
        "timeline": timeline_data(result, result.activity, listing),
        "buffers": buffer_charts(result, result.activity),
        "roofline": roofline_chart(result),
    }
    _write(target, document)


def no_run(name: str, outcome: str) -> Headline:
    """Word the headline of a kernel that was refused, or whose run was given up."""
    return Headline(f"{name}: ", outcome, "", ", so there is no run to show")


def write_failure(
    target: str | Path, outcome: Headline, findings: Sequence[Finding], command: str = ""
) -> None:
    """Write the page for a command that has no run to show."""
    _write(target, {"headlines": [outcome], "command": command, **_findings(findings, None)})


def _findings(findings: Sequence[Finding], marker: Marker | None) -> dict[str, Any]:
    shown = [finding_data(each, marker) for each in findings[:MAX_FINDINGS]]
    return {"findings": shown, "moreFindings": len(findings) - len(shown)}


def _write(target: str | Path, document: dict[str, Any]) -> None:
    script = "\n".join(['"use strict";', *(_read(f"{name}.js") for name in SCRIPTS)])
    data = json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    parts = {
        "style": "\n".join(_read(f"{name}.css") for name in STYLES),
        "script": script,
        "digest": b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": printable(data).replace("<", "\\u003c"),
    }
    with replacing(target) as file:
        file.write(Template(_read("page.html")).substitute(parts))


def _read(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")
