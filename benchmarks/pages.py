"""The pages on a large run: what building them costs, and how quickly `view` opens and filters.

    python benchmarks/pages.py [JUDGMENTS] [FOLDER]

Two small runs, of pairs and of a rubric, are grown by writing Parquet. FOLDER keeps them for another time.
Times for `view` are taken in Chromium, from the command's start or a change of filter to the drawn page.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright
from polars.io.plugins import register_io_source

import judge_engine

EXAMPLE = Path(__file__).parents[1] / "transcripts"
REPLY_CHARS = 1_000
STUDIES = {
    "pairs": f"models = {json.dumps(str(EXAMPLE / 'models.csv'))}\n"
    '[task]\nperiod = "2025-H1"\nitems = 2\n'
    '[run]\nprotocols = ["baseline", "pairwise"]\ndesign = "complete"\n',
    "rubric": "[task]\nitems = 10\n[rubric.criteria.care]\nprompt = 'How careful?'\n"
    "scale = [1, 10]\n[rubric.criteria.grounded]\nprompt = 'Is it grounded?'\n",
}
FILTERS = {
    "pairs": ["model={model}", "model={model}&outcome=lost", "verdict=B", "only=orders", "only=disputed"],
    "rubric": ["model={model}", "criterion=grounded&label=yes", "only=rare", "only=lowest", "only=disputed"],
}
NEEDLE = "a needle"


def seed_run(folder: Path, name: str) -> Path:
    """A real run on the example corpus, with some failures and two judges who differ."""
    (folder / f"{name}.toml").write_text(
        f"[data]\ntranscripts = [{json.dumps(str(EXAMPLE / 'example.jsonl.gz'))}]\n{STUDIES[name]}"
        '[judges.main]\nprovider = "simulated"\nmodel = "sim:unreadable=0.1"\n'
        '[judges.loose]\nprovider = "simulated"\nmodel = "sim:noise=2,first=2"\n'
    )
    return judge_engine.run(folder / f"{name}.toml", folder / f"{name}-seed").path


def grow(seed: Path, folder: Path, size: int) -> None:
    """The run repeated on new items. Each copy has its own texts, and replies of words drawn from them."""
    shutil.copytree(seed, folder)
    rows, texts = (pl.read_parquet(seed / f"{name}.parquet") for name in ("judgments", "texts"))
    copies, rng = range(-(-size // rows.height)), np.random.default_rng(0)
    words = (
        texts["text"]
        .str.extract_all(r"\w+")
        .explode()
        .sample(size // 5 + REPLY_CHARS, with_replacement=True, seed=0)
    )
    prose = words.str.join(" ").item()

    def judgments(*_: object):
        for copy in copies:
            starts = rng.integers(len(prose) - REPLY_CHARS, size=rows.height)
            replies = [prose[start : start + REPLY_CHARS] for start in starts]
            replies[0] += NEEDLE * (copy % 10 == 0)
            yield rows.with_columns(
                id=pl.format("main-{}", pl.row_index() + copy * rows.height + 1),
                item_id=pl.col("item_id") + f"-{copy}",
                key=pl.col("key") + str(copy),
                reply=pl.Series(replies),
                frame=pl.col("frame") + copy,
                shown=pl.col("shown") + copy,
            ).head(size - copy * rows.height)

    def own_texts(*_: object):
        return (texts.with_columns(pl.col("id") + copy) for copy in copies)

    # As a run writes them.
    register_io_source(judgments, schema=rows.schema).sink_parquet(
        folder / "judgments.parquet", compression_level=1, row_group_size=16384
    )
    group = texts.height * (4 << 20) // texts["text"].str.len_bytes().sum()
    register_io_source(own_texts, schema=texts.schema).sink_parquet(
        folder / "texts.parquet", compression="lz4", statistics=False, row_group_size=group
    )


def usage(pid: int | str) -> tuple[float, float]:
    """A process's CPU seconds and peak megabytes so far, on Linux."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / 100, int(peak) / 1024


def child(what: str, folder: str) -> None:
    run = judge_engine.open_run(folder)
    _ = judge_engine.write_pages(run) if what == "build both pages" else run.judgments
    print("  {:44} CPU {:5.2f} s, peak {:.0f} MB".format(what, *usage("self")))


def in_chromium(folder: Path, filters: list[str]) -> None:
    first = pl.read_parquet(folder / "judgments.parquet", n_rows=1).row(0, named=True)
    filters = [each.format(model=first["models"][0]) for each in filters]
    filters += [f"item={first['item_id']}", "failure=unreadable", f"search={NEEDLE}"]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.set_default_timeout(300_000)
        start, cpu = time.perf_counter(), 0.0
        command = [sys.executable, "-m", "judge_engine", "view", folder]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

        def lap(name: str, until: str = "!document.querySelector('[aria-busy=true]')") -> None:
            nonlocal cpu
            page.wait_for_function(f"() => {until}", polling=10)
            seconds, before, cpu = time.perf_counter() - start, cpu, usage(server.pid)[0]
            count = page.locator("#count").inner_text()
            print(f"  {name:44} {seconds:5.2f} s, server CPU {cpu - before:5.2f} s: {count}")

        try:
            page.goto(server.stdout.readline().strip())
            lap("view opens")
            for address in filters:
                start = time.perf_counter()
                page.evaluate(
                    "(to) => new Promise((changed) => { onhashchange = changed; location.hash = to; })",
                    address,
                )
                lap(address)
            lap("… to the end of the search", "!document.querySelector('progress:not([hidden])')")
            print(f"  the server's peak: {usage(server.pid)[1]:.0f} MB")
            start = time.perf_counter()
            page.goto((folder / "judgments.html").as_uri())
            lap(f"judgments.html opens ({(folder / 'judgments.html').stat().st_size / 1e6:.0f} MB)")
        finally:
            server.terminate()


def main(size: str = "1000000", kept: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, filters in FILTERS.items():
            folder = Path(kept or scratch) / f"{name}-{size}"
            if not folder.exists():
                grow(seed_run(Path(scratch), name), folder, int(size))
            print(f"{int(size):,} judgments of {name}", flush=True)
            for what in ("read the judgments once", "build both pages"):
                subprocess.run([sys.executable, __file__, "child", what, folder], check=True)
            in_chromium(folder, filters)


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main(*sys.argv[1:])
