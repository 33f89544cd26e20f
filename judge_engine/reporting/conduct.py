"""How a run was conducted, whichever its job: failures, spending, the data and the settings.

Nothing here may quote a transcript, a judge or a provider. Settings are shown by name, never wholesale.
"""

import polars as pl

from judge_engine.reporting import plots, totals, wording
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import Column, Links, Section, chart, fold, section, table, terms
from judge_engine.reporting.wording import count, dollars, listed, partly_estimated, without_folders
from judge_engine.runs.reader import Run

_TOKENS = {
    "input_tokens": "Input",
    "cache_read_tokens": "Prompt cache, read",
    "cache_write_tokens": "Prompt cache, written",
    "output_tokens": "Output",
}
_CHANNELS = {
    "reasoning": "Reasoning",
    "message": "Messages",
    "tool_call": "Tool calls",
    "tool_output": "Tool outputs",
}
_SHOWN_SETTINGS = {
    "task": ("period", "items", "seed", "easy_top", "distance", "irt", "irt_models"),
    "run": (
        "protocols",
        "design",
        "list_size",
        "repeats",
        "budget_usd",
        "max_unusable",
        "interval_width",
        "withheld_reasoning",
        "self_judgments",
    ),
}


def failures(run: Run) -> Section | None:
    if not (failed := run.summary.failed):
        return None
    kinds = pl.DataFrame({"kind": list(failed), "judgments": list(failed.values())}).with_columns(
        share=pl.col("judgments") / (run.summary.judged + sum(failed.values())),
        meaning=pl.col("kind").replace_strict(wording.FAILURES, default=""),
    )
    by_model = totals.failures_by_model(run)
    bars = by_model.select(name="model", value="share", series="failure")
    counts: dict[str, Column] = {"judgments": "Judgments", "share": ("Share", ".1%")}
    return section(
        "Failures",
        "A failed judgment is left out. It never counts as a loss, a tie or a zero. "
        "Failures that fall mostly on one model can still bias its result.",
        table(kinds.sort("judgments", descending=True), kind="Kind", **counts, meaning="Meaning"),
        Links("Read those that failed as", {kind: link(failure=kind) for kind in failed}),
        fold(
            "By model",
            chart("Failures by model", plots.bars(bars, "Share of its judgments that failed", "%")),
            table(by_model, model="Model", failure="Kind", **counts),
        ),
    )


def spend(run: Run, spending: pl.DataFrame) -> Section | None:
    if spending.is_empty():
        return None
    cost = pl.when(pl.col("unpriced").sum() == 0).then(pl.col("cost_usd").sum())
    replies = spending.filter("first")
    judges = (
        replies.group_by("judge")
        .agg(pl.col("judgments", "reasoning_tokens", *_TOKENS).sum(), cost)
        .sort("judge")
    )
    tokens = judges.unpivot(list(_TOKENS), index="judge")
    tokens = tokens.select(name="judge", value="value", series=pl.col("variable").replace(_TOKENS))
    paid, every = run.summary.total_cost_usd, totals.cost_usd(spending)
    batched = replies.filter("batch")
    return section(
        "Spending",
        "Each reply is counted once, at what it cost when it was first paid for.",
        "A judge has no known price, so the cost is unknown."
        if paid is None or every is None
        else f"This run folder was billed {partly_estimated(paid, run.summary.total_estimated_usd)}."
        + f" The cache saved about {dollars(every - paid)}, by not paying twice for a reply."
        * (every - paid > 5e-5),
        f"{count(int(batched['judgments'].sum()), 'reply', 'replies')} came in batches"
        + (
            f", which at half price saved about {dollars(saved)}."
            if (saved := totals.cost_usd(batched))
            else "."
        )
        if batched.height
        else None,
        fold(
            "By judge and class of token",
            chart("Tokens by class", plots.bars(tokens, "Tokens", "~s")),
            table(
                judges,
                judge="Judge",
                judgments="Replies",
                cost_usd=("Dollars", ",.4f"),
                **_TOKENS,
                reasoning_tokens="Output that was reasoning",
            ),
        ),
    )


def benchmarks(run: Run) -> Section | None:
    if (rows := run.table("separation")) is None:
        return None
    known = rows["separates"].drop_nulls()
    return section(
        "Your benchmarks",
        "Judging is worth paying for when accuracy no longer tells the leading models apart.",
        f"Accuracy cannot tell the leaders apart on {(~known).sum():,} of {count(len(known), 'benchmark')}."
        if len(known)
        else "Accuracy cannot compare models here.",
        fold(
            "Each benchmark",
            "The index nears 1 as the five leaders come within noise of each other, at any accuracy.",
            table(
                rows,
                benchmark="Benchmark",
                items="Items",
                best=("Best", ".1%"),
                fifth=("Fifth", ".1%"),
                index=("Index", ".2f"),
                advice="Advice",
            ),
        ),
    )


def text(run: Run, sent: bool) -> Section | None:
    """`sent` is whether any text went to a judge."""
    cut, channels = totals.cut_by_model(run), run.table("channels")
    shares = None
    if channels is not None:
        name = pl.col("domain").replace("", "All text")
        shares = channels.select(name=name, value="share", series=pl.col("channel").replace(_CHANNELS))
    return section(
        "The transcripts",
        "A result can only reflect the text that was read.",
        f"Text was cut to fit a judge's context for {count(cut.height, 'model')}, and most for "
        f"{cut['model'][0]}: {cut['share'][0]:.1%} of it."
        if cut.height
        else "No text was cut to fit a judge's context." * sent,
        fold(
            "Share cut for each model",
            chart("Text cut", plots.bars(cut.select(name="model", value="share"), "Share of its text", "%")),
            table(cut, model="Model", share=("Share cut", ".1%")),
        ),
        fold(
            "Each channel's share of the text",
            None if shares is None else chart("Channels", plots.bars(shares, "Share of the text", "%")),
            table(channels, channel="Channel", chars="Characters", share=("Share", ".1%")),
        ),
    )


def skipped(run: Run) -> Section | None:
    if (rows := run.table("skipped")) is None:
        return None
    rows = rows.with_columns(reason=pl.Series(map(without_folders, rows["reason"])))
    listing = table(rows, variant="Variant", protocol="Protocol", reason="Reason")
    return section(
        "Not computed",
        "The study asked for these, and the data could not give them. They are in none of the charts.",
        listing if rows.height <= 5 else fold(f"All {rows.height:,}, with reasons", listing),
    )


def method(run: Run, in_short: str) -> Section | None:
    manifest, study = run.manifest, run.manifest.study
    judges = [
        {"judge": name, "provider": judge.provider, "name": without_folders(judge.model)}
        | {
            key: study["judges"][name][key]
            for key in ("temperature", "reasoning_effort", "max_output_tokens")
        }
        for name, judge in manifest.judges.items()
    ]
    tasks = [
        {"domain": task["domain"], "period": task["period"]}
        | {key: len(task[key]) for key in ("references", "targets", "easy", "observed")}
        for task in manifest.tasks
    ]
    settings = {f"{part}.{key}": study[part][key] for part, keys in _SHOWN_SETTINGS.items() for key in keys}
    settings |= {f"experiments.{key}": value for key, value in study["experiments"].items() if value}
    notes = [without_folders(note.text) for note in run.summary.of_kind("choice") if note.forwardable]
    if run.summary.of_kind("skipped_file"):
        notes.append("Some files were not read as logs. The run's summary.json says which, and why.")
    return section(
        "Method and settings",
        f"{in_short} Models' names are masked in all that is sent to a judge.",
        fold(f"{count(len(notes), 'note')} from the run", *notes),
        fold(
            "Judges and tasks",
            table(
                pl.DataFrame(judges),
                judge="Judge",
                provider="Provider",
                name="Model",
                temperature=("Temperature", "g"),
                reasoning_effort="Reasoning effort",
                max_output_tokens="Output limit",
            ),
            table(
                pl.DataFrame(tasks),
                references="References",
                targets="Targets",
                easy="Eligible items",
                observed="Observed items",
            ),
        ),
        fold(
            "Settings", terms({key: _setting(value) for key, value in settings.items() if value is not None})
        ),
        fold("Versions", terms(manifest.versions)),
    )


def _setting(value: object) -> str:
    return listed([str(each) for each in value], most=30) if isinstance(value, list) else str(value)
