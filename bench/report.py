"""How the HTML report answers at 100,000 ops, beside the same kernel at 10,000.

Times are the processor time of the browser's renderer, with no GPU, in a window of 1600 by 1000.
"""

import io
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from browser import CHROMIUM, chromium
from gemm import gemm
from measure import QUICK, exit_code
from playwright.sync_api import Browser

from npusim.cli.main import main as npusim_main

SIZE, GRID = (256, (2, 1)) if QUICK else (1024, (2, 4))
PASSES = (1, 2) if QUICK else (2, 21)
REPEATS = 1 if QUICK else 10
MOST_GROWTH = {"open": 12}
"""How many times as long an action may take on ten times the ops."""
USUAL_GROWTH = 3
KEYS = {
    "zoom, whole run": "ws",
    "pan, zoomed in": "da",
    "step to the next op": "..",
    "step along the path": "[[",
    "fold, unfold": "cc",
}


def write_report(folder: Path, passes: int) -> Path:
    kernel, page = folder / "gemm.pto", folder / f"gemm{passes}.html"
    kernel.write_text(gemm(SIZE, GRID, passes=passes))
    blocks = str(GRID[0] * GRID[1])
    with redirect_stdout(io.StringIO()):
        npusim_main(["run", str(kernel), "--blocks", blocks, "--no-values", "--report", str(page)])
    return page


def measure(browser: Browser, page: Path) -> tuple[int, dict[str, float]]:
    """Give a page's number of ops, and the milliseconds of each action with its frame."""
    tab = browser.new_page(viewport={"width": 1600, "height": 1000})
    tab.goto(page.parent.as_uri())  # so that the same process goes on to the report
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable")

    def clock() -> float:
        tab.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "ProcessTime")

    def cost(act: Callable[[str], object], inputs: list[str]) -> float:
        start = clock()
        for each in inputs:
            act(each)
            end = clock()
        return (end - start) / len(inputs)

    costs = {"open": cost(tab.goto, [page.as_uri()])}
    for name, keys in KEYS.items():
        for key in "w" * 8 if "zoomed in" in name else "0":
            tab.keyboard.press(key)
        costs[name] = cost(tab.keyboard.press, [*keys] * REPEATS)
    costs["search"] = cost(lambda words: tab.fill("#search", words), ["tload", "flag"] * REPEATS)
    return tab.evaluate("run.ops.length"), costs


def main() -> int:
    if CHROMIUM is None:
        print("This needs Chromium on the PATH.")
        return exit_code(within_limits=False)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        pages = [write_report(Path(folder), passes) for passes in PASSES]
        (few, small), (many, large) = (measure(browser, page) for page in pages)
        print(f"{many:,} ops make a page of {pages[1].stat().st_size / 1e6:.1f} MB")
    print(f"{'milliseconds':22}{few:10,}{many:10,}  ratio  limit")
    within = True
    for name, cost in large.items():
        ratio, limit = cost / max(small[name], 1), MOST_GROWTH.get(name, USUAL_GROWTH)
        print(f"{name:22}{small[name]:10.0f}{cost:10.0f}{ratio:7.1f}{limit:7}")
        within &= ratio <= limit
    return exit_code(within_limits=within)


if __name__ == "__main__":
    sys.exit(main())
