"""Which judgments the browser holds: all of a small run, and of a large one a sample within two limits."""

from dataclasses import dataclass

import polars as pl

from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, JUDGMENTS, SCORES, TEXT_SCHEMA, TEXTS

MAX_JUDGMENTS = 10_000
MAX_TEXT_BYTES = 20_000_000
"""Of transcripts, instructions and replies together. A text that several judgments share counts once."""

_NOTABLE = 50
"""How many of the lowest, and of the most disputed, transcripts each criterion marks."""
_STRETCH_ROWS = 1 << 14
_STRETCHES = 8
"""Replies are most of the file, so a sample is drawn from a few stretches of it and the rest stay unread."""

_COLUMNS = (
    *("id", "domain", "period", "variant", "judge", "kind", "benchmark", "item_id", "models", "ranks"),
    *(
        "verdict",
        "failure",
        "detail",
        "reply",
        "answered_by",
        "cost_usd",
        "frame",
        "shown",
        "chars",
        "cut_chars",
    ),
)
_TRANSCRIPT = ("model", "benchmark", "item_id", "attempt")

_FAILED = pl.col("failure").is_not_null()
_BYTES = pl.col("text").str.len_bytes().cast(pl.Int64)
MODELS = pl.col("models").list.eval(pl.element().hash()).list.sum()
"""The same number for the same models in any order."""


@dataclass(frozen=True, slots=True)
class Sample:
    judgments: pl.DataFrame
    """In the run's order. In a Score job, `lowest` and `disputed` give a place among such transcripts."""
    texts: pl.DataFrame
    total: int


def sample(run: Run) -> Sample:
    scan = run.scan(JUDGMENTS)
    total, notable = scan.select(pl.len()).collect().item(), _notable(run)
    rows = _read(scan.select(_COLUMNS), _picks(scan, total, notable)).sort("turn")
    # The known lengths, which err low, spare reading texts that could never fit.
    rows = _within_limit(
        rows, rows.select("turn", id="shown", size="chars").drop_nulls().explode("id", "size")
    )
    uses = _uses(rows)
    texts = _texts(run, uses["id"]) if uses.height else TEXT_SCHEMA.to_frame()
    sizes = uses.join(texts.select("id", size=_BYTES), on="id", how="left")
    rows = _within_limit(rows, sizes.with_columns(pl.col("size").fill_null(MAX_TEXT_BYTES + 1)))
    return Sample(
        rows.sort("row").join(notable, on="id", how="left", maintain_order="left"),
        texts.filter(pl.col("id").is_in(_uses(rows)["id"].implode())),
        total,
    )


def _read(scan: pl.LazyFrame, picks: pl.DataFrame) -> pl.DataFrame:
    """The picked rows, read a stretch at a time."""
    parts = [scan.clear().collect().hstack(picks.clear())]
    for (stretch,), own in picks.group_by(pl.col("row") // _STRETCH_ROWS):
        rows = scan.slice(stretch * _STRETCH_ROWS, _STRETCH_ROWS).collect()[own["row"] % _STRETCH_ROWS]
        # Without a true copy, they would keep all the text of their stretch in memory.
        copy = pl.read_ipc(rows.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())
        parts.append(copy.hstack(own))
    return pl.concat(parts)


def _picks(scan: pl.LazyFrame, total: int, notable: pl.DataFrame) -> pl.DataFrame:
    """The `row` of each pick and its `turn`. Notable, failed and ordinary judgments take turns, so that a
    limit, wherever it falls, leaves some of each.
    """
    stretches = -(-total // _STRETCH_ROWS)
    starts = sorted({step * stretches // _STRETCHES * _STRETCH_ROWS for step in range(_STRETCHES)})
    # The same transcripts in another order have the same draw, and so are picked together.
    draw = pl.struct("benchmark", "item_id", MODELS).hash()
    ordinary = pl.concat(
        scan.slice(start, _STRETCH_ROWS)
        .with_row_index("row", start)
        .select("row", "failure", draw=draw)
        .collect()
        for start in starts
    ).sort("draw", "row")
    numbered = scan.with_row_index("row")
    kinds = numbered.filter(_FAILED).group_by("failure").agg(pl.col("row").min()).collect(engine="streaming")
    queues = [
        pl.concat([kinds.sort("row").select("row"), ordinary.filter(_FAILED).select("row")]),
        ordinary.filter(~_FAILED).select("row"),
    ]
    if notable.height:
        found = numbered.select("row", "id").filter(pl.col("id").is_in(notable["id"].implode()))
        places = found.collect(engine="streaming").join(notable, on="id")
        queues.append(places.sort(pl.min_horizontal("lowest", "disputed"), "row").select("row"))
    turns = pl.concat(queue.head(MAX_JUDGMENTS).with_row_index("turn") for queue in queues)
    rows = turns.sort("turn", maintain_order=True)["row"].unique(maintain_order=True).head(MAX_JUDGMENTS)
    return rows.to_frame().with_row_index("turn")


def _notable(run: Run) -> pl.DataFrame:
    """The judgments (`id`) of the `lowest` and the most `disputed` transcripts, with the place of each."""
    marks = [pl.DataFrame(schema={"id": pl.String, "lowest": pl.UInt32, "disputed": pl.UInt32})]
    if not (run.path / SCORES).is_file():
        return marks[0]
    scores = (
        run.scan(SCORES).filter(~_FAILED, variant=FULL).with_columns(transcript=pl.struct(_TRANSCRIPT).hash())
    )
    for criterion in scores.select("criterion").unique().collect(engine="streaming")["criterion"]:
        own = scores.filter(criterion=criterion)
        verdicts = own.select("transcript", "score", pl.col("label").hash()).collect(engine="streaming")
        transcripts = verdicts.sort("transcript").group_by("transcript")
        # Scores are disputed by their spread, and labels when they differ.
        spread = pl.coalesce(pl.col("score").std(), pl.col("label").min() != pl.col("label").max()).alias(
            "spread"
        )
        means = transcripts.agg(pl.col("score").mean(), spread).lazy()
        firsts = {
            "lowest": means.drop_nulls("score").sort("score", "transcript"),
            "disputed": means.filter(pl.col("spread") > 0).sort(-pl.col("spread"), "transcript"),
        }
        for name, ordered in firsts.items():
            places = ordered.head(_NOTABLE).with_row_index(name, 1).collect()
            found = own.filter(pl.col("transcript").is_in(places["transcript"].implode())).select(
                "transcript", id="judgment"
            )
            marks.append(found.collect(engine="streaming").join(places, on="transcript").select("id", name))
    return pl.concat(marks, how="diagonal").group_by("id").min()


def _texts(run: Run, ids: pl.Series) -> pl.DataFrame:
    """No more than a few pages' worth is held, since a task's length is unknown until it is read."""
    wanted = run.scan(TEXTS).filter(pl.col("id").is_in(ids.implode())).filter(_BYTES <= MAX_TEXT_BYTES)
    texts = wanted.filter(_BYTES.cum_sum() <= 4 * MAX_TEXT_BYTES).collect(engine="streaming")
    return texts.filter(pl.col("id").is_first_distinct())


def _uses(rows: pl.DataFrame) -> pl.DataFrame:
    """The `id` of each text that the judgment at each `turn` needs."""
    return pl.concat(
        [rows.select("turn", id="frame"), rows.select("turn", id="shown").explode("id")]
    ).drop_nulls()


def _within_limit(rows: pl.DataFrame, uses: pl.DataFrame) -> pl.DataFrame:
    """Judgments are kept whole and in turn until the next would not fit. `uses` also has each text's `size`.

    Those that would take a quarter of the room come last, smallest first, so as not to crowd out the rest.
    """
    replies = rows.select("turn", size=pl.sum_horizontal(pl.col("reply", "detail").str.len_bytes()))
    sizes = pl.concat([replies, uses], how="diagonal_relaxed").cast({"size": pl.Int64})
    alone = sizes.group_by("turn").agg(pl.col("size").sum())
    large = alone.filter(pl.col("size") > MAX_TEXT_BYTES // 4).sort("size", "turn")["turn"]
    place = pl.col("turn").replace(large, pl.int_range(len(large), eager=True) + MAX_JUDGMENTS).alias("place")
    added = pl.col("size") * (pl.col("id").is_null() | pl.col("id").is_first_distinct())
    beyond = sizes.with_columns(place).sort("place").filter(added.cum_sum() > MAX_TEXT_BYTES)["place"]
    return rows.filter(place < beyond[0]) if len(beyond) else rows
