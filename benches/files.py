"""Time and memory of reading and writing large files, and the report page's speed.

Usage: python benches/files.py target/release/tenpool
Needs Chromium and playwright. The inputs are generated.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

# Seconds from a zoom to the end of the frame that draws it, twenty times.
FRAMES = """async () => {
  const times = [];
  for (let turn = 0; turn < 20; turn++) {
    const start = performance.now();
    document.getElementById(turn % 2 ? "zoom-out" : "zoom-in").click();
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push((performance.now() - start) / 1000);
  }
  return times;
}"""


def measure(tenpool: str, folder: Path, arguments: str) -> None:
    line = [tenpool, *arguments.split(), "--effort", "fast", "--threads", "1", "--json"]
    started = time.perf_counter()
    child = subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE)
    assert child.stdout is not None
    inside = json.load(child.stdout)["seconds"]
    peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
    outside = time.perf_counter() - started - inside
    print(f"{arguments}: planner {inside:.2f} s, the rest {outside:.2f} s, peak {peak:.0f} MiB")


def measure_page(report: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 800})
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        opened = time.perf_counter() - started
        frame = statistics.median(page.evaluate(FRAMES))
    size = report.stat().st_size / 2**20
    print(f"{report.name}: {size:.1f} MiB, opens in {opened:.2f} s, {1000 * frame:.0f} ms a frame")


def main(tenpool: str, folder: Path) -> None:
    instances = [("large", "heap", 10**6), ("heap", "heap", 10**5), ("nested", "nested", 10**5)]
    for name, family, count in instances:
        with (folder / f"{name}.csv").open("w") as file:
            generator = Path(__file__).with_name("make_instance.py")
            subprocess.run(
                [sys.executable, generator, family, str(count), "1"], stdout=file, check=True
            )
    measure(tenpool, folder, "plan large.csv --output plan.csv")
    measure(tenpool, folder, "plan large.csv --planner bump --output plan.json")
    measure(tenpool, folder, "plan plan.json --unpin --planner bump")
    for name in ["heap", "nested"]:
        measure(tenpool, folder, f"plan {name}.csv --report {name}.html")
        measure_page(folder / f"{name}.html")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(os.path.abspath(sys.argv[1]), Path(scratch))
