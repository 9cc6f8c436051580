"""Time a plot against the run that it draws, and measure the explorer's latency while the cut is dragged.

    python benchmarks/plots.py --dsn DSN [--table postcodes | --rows N] [--eps 1000] [--explorer-rows 250000]

The table has an integer key `id`. Without one, random points are generated. The explorer needs chromium on PATH.
"""

import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import psycopg
from commands import BYTES_PER_MB, Measurement, create_argument_parser, time_command
lazy from playwright.sync_api import sync_playwright

NAME = "benchmark_plots"
CHOICES = (("--hdbscan",), ("--xi", "0.05"), ("--cut", "p50"))
OFFLINE_BROWSER_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)
# The latency ends when both figures have drawn their new image, and the browser has finished that frame.
LATENCY_SCRIPT = """
const drawImage = CanvasRenderingContext2D.prototype.drawImage;
let moveTime, redrawnContexts, resolveLatency;
window.resetLatency = () => {
  window.latency = new Promise((resolve, reject) => {
    resolveLatency = resolve;
    setTimeout(() => reject(new Error("the figures were not redrawn within 10 s of a pointer move")), 10_000);
  });
};
addEventListener("pointermove", (event) => ([moveTime, redrawnContexts] = [event.timeStamp, new Set()]), true);
CanvasRenderingContext2D.prototype.drawImage = function (...parameters) {
  drawImage.apply(this, parameters);
  if (redrawnContexts?.add(this).size === 2) setTimeout(() => resolveLatency?.(performance.now() - moveTime));
};
"""


def create_random_table(connection: psycopg.Connection, row_count: int) -> None:
    """Create clusters of many sizes and densities."""
    connection.execute("CREATE EXTENSION IF NOT EXISTS postgis; SELECT setseed(0)")
    connection.execute(t"""
        CREATE TABLE {NAME:i} AS
        SELECT id, ST_MakePoint(
            500000 + 400000 * sin(town * 12.9898) + radius * cos(angle),
            500000 + 400000 * sin(town * 78.233) + radius * sin(angle)
        )::geometry(Point) AS geom
        FROM (
            SELECT id, floor(3000 * random() ^ 3), -2000 * ln(1 - random()), 2 * pi() * random()
            FROM generate_series(1, {row_count:l}) AS id
        ) AS samples (id, town, radius, angle);
        ALTER TABLE {NAME:i} ADD PRIMARY KEY (id);
        CREATE INDEX ON {NAME:i} USING gist (geom);
        ANALYZE {NAME:i}
    """)


def measure_drag_latencies(page_path: Path) -> list[float]:
    """Return the milliseconds from each pointer move to the end of its redraw."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE_BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(LATENCY_SCRIPT)
        page.goto(page_path.as_uri())
        page.wait_for_selector("body[data-ready]")
        line_box, pane_box = (page.locator(selector).bounding_box() for selector in ("#cut-line", "#plot-pane"))
        pointer_x = line_box["x"] + 300
        page.mouse.move(pointer_x, line_box["y"] + line_box["height"] / 2)
        page.mouse.down()
        page.wait_for_timeout(500)
        latencies = []
        for step in range(40):
            page.evaluate("resetLatency()")
            page.mouse.move(pointer_x, pane_box["y"] + pane_box["height"] * (0.2 + 0.015 * step))
            latencies.append(page.evaluate("window.latency"))
        return latencies


def report_figures(dsn: str, run_arguments: Sequence[object], path: Path, repeat_count: int) -> None:
    measurements: dict[str, list[Measurement]] = defaultdict(list)
    for _ in range(repeat_count):
        measurements["run"].append(time_command(dsn, *run_arguments))
        for choice in CHOICES:
            measurements[f"plot {' '.join(choice)}"].append(time_command(dsn, "plot", NAME, *choice, "-o", path))
    median_seconds = {
        label: statistics.median(repeat.seconds for repeat in repeats) for label, repeats in measurements.items()
    }
    for label, repeats in measurements.items():
        peak_megabytes = max(repeat.peak_resident_bytes for repeat in repeats) / BYTES_PER_MB
        print(
            f"{label:16} {repeats[0].result['n_points']:>11,} points {median_seconds[label]:6.2f} s "
            f"{median_seconds[label] / median_seconds['run']:5.2f} of the run {peak_megabytes:5.0f} MB"
        )


def report_explorer(dsn: str, run_arguments: Sequence[object], path: Path, row_count: int) -> None:
    time_command(dsn, *run_arguments, "--where", f"id <= {row_count}")
    measurement = time_command(dsn, "plot", NAME, "-o", path)
    latencies = measure_drag_latencies(path)
    print(
        f"explorer         {measurement.result['n_points']:>11,} points {measurement.seconds:6.2f} s to write "
        f"{path.stat().st_size / BYTES_PER_MB:.1f} MB; drag latency {statistics.median(latencies):.0f} ms "
        f"(median), {max(latencies):.0f} ms (maximum of {len(latencies)})"
    )


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--table")
    parser.add_argument("--rows", type=int, default=1_684_685)
    parser.add_argument("--eps", default="1000")
    parser.add_argument("--min-pts", default="10")
    parser.add_argument("--explorer-rows", type=int, default=250_000, help="0 skips the explorer")
    parser.add_argument("--repeats", type=int, default=3, help="0 skips the figures")
    arguments = parser.parse_args()
    dsn, table = arguments.dsn, arguments.table or NAME
    run_arguments = ["run", table, "--name", NAME, "--eps", arguments.eps, "--min-pts", arguments.min_pts, "--keep", 1]

    with psycopg.connect(dsn, autocommit=True) as connection, tempfile.TemporaryDirectory() as output_directory:
        if arguments.table is None:
            create_random_table(connection, arguments.rows)
        try:
            report_figures(dsn, run_arguments, Path(output_directory, "plot.png"), arguments.repeats)
            if arguments.explorer_rows:
                report_explorer(dsn, run_arguments, Path(output_directory, "page.html"), arguments.explorer_rows)
            time_command(dsn, "drop", NAME)
        finally:
            if arguments.table is None:
                connection.execute(t"DROP TABLE {NAME:i}")


if __name__ == "__main__":
    main()
