"""What the pages add to a run: CPU and peak memory against the number of judgments.

    python benchmarks/pages.py

Each build has a process of its own. The peer is one plain read of the same judgments.parquet.
"""

import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import judge_engine

SIZES = (1_000, 100_000, 1_000_000)
ROUNDS = 3
REPLY_CHARS = 1_000


def seed_run(folder: Path) -> Path:
    """A real run of pairs on the example corpus, with some failures."""
    example = Path(__file__).parents[1] / "transcripts"
    (folder / "study.toml").write_text(
        f"[data]\ntranscripts = [{json.dumps(str(example / 'example.jsonl.gz'))}]\n"
        f"models = {json.dumps(str(example / 'models.csv'))}\n"
        '[task]\nperiod = "2025-H1"\nitems = 20\n[run]\nprotocols = ["baseline", "pairwise"]\n'
        '[judges.main]\nprovider = "simulated"\nmodel = "sim:unreadable=0.2"\n'
    )
    return judge_engine.run(folder / "study.toml", folder / "seed").path


def grown(seed: Path, size: int) -> Path:
    """The run with its judgments repeated as new items, each with a key and a reply of its own."""
    folder = Path(shutil.copytree(seed, seed.with_name(str(size))))
    rows, row = pl.read_parquet(seed / "judgments.parquet"), pl.col("row")
    numbers = pl.LazyFrame().select(row=pl.int_range(size)).with_columns(source=row % rows.height)
    copies = numbers.join(rows.lazy().with_row_index("source"), on="source", maintain_order="left")
    reply = pl.concat_str(row.hash(word) % 1000 for word in range(10)) + pl.lit(
        " checked" * (REPLY_CHARS // 8)
    )
    copies.with_columns(
        id=pl.format("main-{}", row),
        item_id=pl.format("{}-{}", "item_id", row // rows.height),
        key=pl.format("{}-{}", row.hash(1), row.hash(2)),
        reply=reply,
    ).select(rows.columns).sink_parquet(
        folder / "judgments.parquet", compression_level=1, row_group_size=16384
    )
    return folder


def child(what: str, folder: str) -> None:
    run = judge_engine.open_run(folder)
    start = time.process_time()
    _ = judge_engine.write_pages(run) if what == "pages" else run.judgments
    seconds = time.process_time() - start
    # On Linux, ru_maxrss carries over from the parent.
    status = Path("/proc/self/status")
    kilobytes = (
        int(status.read_text().partition("VmHWM:")[2].split()[0])
        if status.exists()
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    )
    print(seconds, kilobytes / 1024)


def measure(what: str, folder: Path) -> list[float]:
    done = subprocess.run([sys.executable, __file__, what, folder], capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


def in_chromium(page_path: Path) -> str:
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.goto(page_path.as_uri())
        opening = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
        search = page.evaluate("""() => {
            const start = performance.now(), field = document.querySelector("[name=search]");
            field.value = "in no transcript";
            field.dispatchEvent(new Event("input", { bubbles: true }));
            return performance.now() - start;
        }""")
    return f"judgments.html opens in {opening:.0f} ms, and a search of all its text takes {search:.0f} ms"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        seed, cpu = seed_run(Path(scratch)), {}
        print("judgments   pages CPU s   peak MB   plain read CPU s   peak MB   judgments.html MB")
        for size in SIZES:
            folder = grown(seed, size)
            rounds = [measure("pages", folder) + measure("read", folder) for _ in range(ROUNDS)]
            cpu[size], peak, read, read_peak = map(statistics.median, zip(*rounds, strict=True))
            page = (folder / "judgments.html").stat().st_size / 1e6
            print(f"{size:9,} {cpu[size]:13.2f} {peak:9.0f} {read:18.2f} {read_peak:9.0f} {page:19.1f}")
        extra = (cpu[SIZES[-1]] - cpu[SIZES[0]]) / (SIZES[-1] - SIZES[0])
        print(f"Each further judgment: {extra * 1e6:.2f} µs")
        print(in_chromium(folder / "judgments.html"))


if __name__ == "__main__":
    child(*sys.argv[1:]) if sys.argv[1:] else main()
