"""Which part of a transcript carries the signal, and whether the controls bear that out."""

from collections.abc import Iterator

import polars as pl

from judge_engine.analysis.evaluation import contrast, findings
from judge_engine.reporting import plots
from judge_engine.reporting.checks import checked_fits, headline
from judge_engine.reporting.claims import Claim, decide, most_telling
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import Answer, chart, estimate, fold, section, table, tested
from judge_engine.reporting.wording import SIGNIFICANT, VIEW, charted, miss
from judge_engine.runs.reader import Run
from judge_engine.stats.findings import Finding

_COLUMNS = {
    "variant": "Variant",
    "mse": ("Mean squared error", SIGNIFICANT),
    "full_mse": ("With the full text", SIGNIFICANT),
    **estimate("difference", "Change", SIGNIFICANT),
    "difference_p": ("p", ".3f"),
    "baseline_ratio": ("÷ baseline", ".2f"),
}
_CHANGED = {
    "remove": ("Removing the {}", "The signal clearly depends on the {}."),
    "keep": ("Keeping only the {}", "The signal clearly needs more than the {}."),
    "random": (
        "Cutting text as long as the {} at random",
        "The signal clearly depends on the amount of text.",
    ),
}


def ablations(run: Run) -> Answer | None:
    if (rows := run.table("ablations")) is None:
        return None
    # Accuracy reads no text, so no view can change it.
    rows = rows.filter(pl.col("protocol") != "accuracy")
    if rows.is_empty():
        return None
    setups = rows.sort(~headline(run), "judge", "protocol", "variant").partition_by("judge", "protocol")
    found = [findings(own, against="the full text") for own in setups]
    every = pl.concat(map(tested, setups, found))
    drawn = charted(every).with_columns(VIEW)
    drawn = drawn.sort(-pl.col("difference").mean().over("variant"), "variant", maintain_order=True)
    plot = plots.intervals(
        plots.points(drawn, "view", "difference", series="setup"), "Change in mean squared error", rule=0
    )
    claims = [*effects(setups[0], found[0]), *_length_controls(run, setups[0], found[0])]
    evidence = section(
        "Ablations",
        "Which part of a transcript carries the signal? Right of the dashed line, predictions got worse "
        "when the text was changed. A line that crosses it shows no clear effect. Lines and p-values allow "
        "for the number of views.",
        chart("Ablations", plot),
        fold("Errors and tests", table(every, **_COLUMNS)),
        fold("By domain, with each test taken alone", table(run.table("ablations_by_domain"), **_COLUMNS)),
    )
    return Answer(claims, [], [evidence])


def effects(rows: pl.DataFrame, found: list[Finding]) -> list[Claim]:
    """Each view of one protocol that clearly changed its error or, if none did, the nearest to doing so."""
    claims = []
    for row, finding in zip(rows.to_dicts(), found, strict=True):
        action, _, part = row["variant"].replace("_", " ").partition(":")
        change, meaning = (words.format(part) for words in _CHANGED[action])
        moved = f"the typical miss from {miss(row['full_mse'])} to {miss(row['mse'])}"
        claims.append(
            decide(
                "ablation",
                finding,
                whether="any part of a transcript matters",
                above=f"{meaning} {change} raised {moved}, for “{row['protocol']}”.",
                below=f"{change} clearly helped “{row['protocol']}”: it lowered {moved}.",
                unclear=f"No part of a transcript clearly matters to “{row['protocol']}”. "
                f"{change} came nearest: it moved {moved}, which could be chance.",
                tone="answer",
                link=link(row),
            )
        )
    return most_telling(claims)


def _length_controls(run: Run, rows: pl.DataFrame, found: list[Finding]) -> Iterator[Claim]:
    """A part matters for what it says only if losing it is worse than losing as much at random."""
    views = dict(zip(rows["variant"], found, strict=True))
    for control, own in views.items():
        action, _, part = control.partition(":")
        if action != "random" or not own.enough:
            continue
        removal, name = f"remove:{part}", part.replace("_", " ")
        if removal in views and views[removal].verdict == "above":
            fits = checked_fits(run, removal, control).filter(
                judge=rows["judge"][0], protocol=rows["protocol"][0]
            )
            gap = contrast(
                fits.filter(variant=removal), fits.filter(variant=control), against="the random cut"
            )
            failed = f"The length control did not pass: losing the {name} was not clearly worse than losing "
            failed += "as much text at random, so the effect may be one of length."
            yield decide(
                "length_control",
                gap.finding,
                whether="the length control passed",
                above=f"The length control passed: losing the {name} was clearly worse than losing as much "
                "text at random.",
                below=failed,
                unclear=failed,
                warns=("below", "unclear"),
                link=link(variant=control),
            )
        elif not own.clear:
            words = f"The length control passed: a random cut as long as the {name} had no clear effect."
            yield Claim("length_control", words, own, link=link(variant=control))
