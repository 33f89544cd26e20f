"""Which judgments the file holds: all of a small run, and of a large one its findings and then a sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import polars as pl

from judge_engine.reporting.browser.index import IS_PORTFOLIO, Index
from judge_engine.reporting.browser.records import Records, uses
from judge_engine.runs.schema import FULL, IS_STEP

MAX_JUDGMENTS = 10_000
MAX_TEXT_BYTES = 20_000_000
"""Of transcripts, instructions and replies together. A text that several judgments share counts once."""
MAX_IMAGE_BYTES = 10_000_000

_OF_EACH = 100
"""How many are findings, of an order that has no natural end, such as the lowest scores."""

_BYTES = pl.col("text").str.len_bytes().cast(pl.Int64)
_REPLY_BYTES = pl.sum_horizontal(pl.col("reply", "detail").str.len_bytes()).cast(pl.Int64)


@dataclass(frozen=True, slots=True)
class Sample:
    judgments: pl.DataFrame
    texts: pl.DataFrame
    """A finding is held with the judge's reply even if there is no room for its texts."""
    images: list[Path]


def sample(records: Records) -> Sample:
    """Findings may take three quarters of the judgments, and their replies half of the text."""
    index = records.index
    findings = _with_steps(index, _in_turn(*_findings(index))).head(MAX_JUDGMENTS * 3 // 4)
    picks = pl.concat([findings, _ordinary(index)]).unique(maintain_order=True).head(MAX_JUDGMENTS)
    rows = records.read(picks).join(picks.to_frame().with_row_index("turn"), on="row").sort("turn")
    assured = (pl.col("turn") < findings.len()) & (_REPLY_BYTES.cum_sum() <= MAX_TEXT_BYTES // 2)
    rows = rows.with_columns(assured=assured)
    # The known lengths, which err low, spare reading texts that could never fit.
    lengths = rows.select("turn", id="shown", size="chars").drop_nulls().explode("id", "size")
    needed = uses(rows.filter(_fitting(rows, lengths)).lazy(), "turn").collect()
    texts = _texts(records, needed["id"])
    sizes = uses(rows.lazy(), "turn").collect().join(texts.select("id", size=_BYTES), on="id", how="left")
    whole = _fitting(rows, sizes.with_columns(pl.col("size").fill_null(MAX_TEXT_BYTES + 1)))
    needed = uses(rows.filter(whole).lazy(), "turn").collect()
    texts = texts.filter(pl.col("id").is_in(needed["id"].implode()))
    images = records.images(rows, texts)
    totals = accumulate(path.stat().st_size for path in images)
    return Sample(
        rows.filter(whole | pl.col("assured")).sort("row").drop("turn", "assured"),
        texts,
        [path for path, total in zip(images, totals, strict=True) if total <= MAX_IMAGE_BYTES],
    )


def _findings(index: Index) -> Iterator[pl.Series]:
    """Queues of rows: what a reader comes for, and something behind each of the report's links."""
    yield index.rows.filter(IS_PORTFOLIO, variant=FULL)["row"]
    for criterion in index.criteria:
        yield index.having(f"rare:{criterion}", "")
        for name in ("lowest", "highest"):
            yield index.having(f"{name}:{criterion}", "").head(_OF_EACH)
    for name in ("disputed", "invented", "failed"):
        yield index.having(name, "").head(_OF_EACH)
    for keys in (["failure"], ["models", "domain", "variant", "judge", "kind"]):
        rows = index.rows.lazy().select("row", *keys)
        firsts = (
            (rows.explode("models") if "models" in keys else rows).group_by(keys).agg(pl.col("row").min())
        )
        yield firsts.collect(engine="streaming")["row"].sort()


def _in_turn(*queues: pl.Series) -> pl.Series:
    """The first of each queue, then the second of each, so that a limit leaves some of all."""
    turns = pl.concat(queue.head(MAX_JUDGMENTS).to_frame().with_row_index("turn") for queue in queues)
    return turns.sort("turn", maintain_order=True)["row"].unique(maintain_order=True)


def _with_steps(index: Index, findings: pl.Series) -> pl.Series:
    """After them all, the parts in which their transcripts were read."""
    steps = index.rows.lazy().filter(IS_STEP).select("row", "subject", "variant")
    own = index.rows[findings].lazy().select("subject", "variant").unique(maintain_order=True)
    return pl.concat(
        [findings, own.join(steps, on=["subject", "variant"], maintain_order="left_right").collect()["row"]]
    )


def _ordinary(index: Index) -> pl.Series:
    """Whole items at random, since an item's judgments share their texts and are read together."""
    drawn = index.rows.select("row", draw=pl.col("item_id").hash())
    return drawn.bottom_k(MAX_JUDGMENTS, by=["draw", "row"]).sort("draw", "row")["row"]


def _texts(records: Records, ids: pl.Series) -> pl.DataFrame:
    """No more than a few pages' worth is held, since a task's length is unknown until it is read."""
    wanted = records.texts.filter(pl.col("id").is_in(ids.implode())).filter(_BYTES <= MAX_TEXT_BYTES)
    texts = wanted.filter(_BYTES.cum_sum() <= 4 * MAX_TEXT_BYTES).collect(engine="streaming")
    return texts.filter(pl.col("id").is_first_distinct())


def _fitting(rows: pl.DataFrame, texts: pl.DataFrame) -> pl.Expr:
    """Judgments are kept whole and in turn until the next would not fit. `texts` has `turn, id, size`.

    Those that would take a quarter of the room come last, smallest first, so as not to crowd out the rest.
    """
    room = MAX_TEXT_BYTES - rows.select((_REPLY_BYTES * pl.col("assured")).sum()).item()
    replies = rows.select("turn", size=_REPLY_BYTES * ~pl.col("assured"))
    sizes = pl.concat([replies, texts], how="diagonal_relaxed").cast({"size": pl.Int64})
    alone = sizes.group_by("turn").agg(pl.col("size").sum())
    large = alone.filter(pl.col("size") > MAX_TEXT_BYTES // 4).sort("size", "turn")["turn"]
    place = pl.col("turn").replace(large, pl.int_range(len(large), eager=True) + MAX_JUDGMENTS).alias("place")
    added = pl.col("size") * (pl.col("id").is_null() | pl.col("id").is_first_distinct())
    beyond = sizes.with_columns(place).sort("place").filter(added.cum_sum() > room)["place"]
    return place < beyond[0] if len(beyond) else pl.lit(True)
