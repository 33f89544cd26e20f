"""What the trusted labels say of a judge, in words and tables."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting.claims import Claim, decide
from judge_engine.reporting.wording import count, number, with_interval
from judge_engine.stats.findings import Finding

_TEST = "Paired sign-flip test"
_FIGURES = {
    "precision": ("Precision", ".0%"),
    "recall": ("Recall", ".0%"),
    "false_alarms": ("False alarms", ".1%"),
    "accuracy": ("Accuracy", ".0%"),
    "error": ("Mean error", ".2f"),
    "rank_correlation": ("Rank correlation", ".2f"),
}
_HOW_PICKED = {"sample": " from the sample, weighted", "random": " declared to be random", "chosen": ""}
_CHOSEN = (
    "The labels count as chosen, so they correct no mean, and {what} for them only{why}. "
    "`judge-engine sample` draws labels that speak for all."
)


def figures(validation: pl.DataFrame) -> pl.DataFrame:
    """The table as it is shown: each judge's figures with their intervals, and the baseline's after them."""
    rows = []
    for own in validation.partition_by("criterion"):
        for row in own.to_dicts():
            names = {key.capitalize(): row.get(key) for key in ("study", "judge", "criterion", "label", "n")}
            rows.append(names | {heading: _figure(row, name) for name, (heading, _) in _FIGURES.items()})
            rows[-1] |= {"Failed": row["failed"] or None, "$ per 1,000": row["usd_per_1000"] or None}
        for row in own.drop_nulls("baseline").head(1).to_dicts():
            rule = {"Judge": f"always “{row['baseline']}”", "Criterion": row["criterion"], "N": row["n"]}
            if row["label"] is None:
                rows.append(rule | {"Mean error": number(row["baseline_error"])})
                continue
            flags = float(row["baseline"] == row["label"])
            if own["label"].n_unique() == 1:
                rule |= {"Label": row["label"], "Recall": f"{flags:.0%}", "False alarms": f"{flags:.1%}"}
            rows.append(rule | {"Accuracy": f"{row['baseline_accuracy']:.0%}"})
    table = pl.DataFrame(rows, infer_schema_length=None)
    alike = [name for name in ("Study", "Criterion", "Label") if table[name].drop_nulls().n_unique() == 1]
    return table.select(each.name for each in table if each.count() and each.name not in alike)


def crossed(confusion: pl.DataFrame) -> pl.DataFrame:
    """One criterion's counts, with a row for each trusted label and a column for each verdict."""
    said = confusion.with_columns(pl.format("Judge says {}", "verdict").alias("verdict"))
    names = [name for name in ("study", "judge") if name in said and said[name].n_unique() > 1]
    table = said.pivot("verdict", index=[*names, "trusted"], values="n").fill_null(0)
    return table.rename({name: name.capitalize() for name in names} | {"trusted": "Trusted label"})


def judged_by_labels(rows: pl.DataFrame, prefix: str = "") -> Iterator[Claim]:
    """Of one criterion: each judge's figures, whether it beats the baseline, and how far they hold."""
    setups = rows.drop_nulls("baseline").unique(_setup(rows), keep="first", maintain_order=True)
    for row in setups.to_dicts():
        who = f"{prefix}{_name(row, 'study', 'judge', rows)}"
        labels = f"{who}, on {count(row['n'], 'label')}{_HOW_PICKED[row['labels']]}"
        if row["label"] is None:
            found = f"mean error {_figure(row, 'error')}, against {number(row['baseline_error'])}"
        elif rows["label"].n_unique() > 1:
            found = f"accuracy {_figure(row, 'accuracy')}, against {row['baseline_accuracy']:.0%}"
        else:
            known = [
                f"{_FIGURES[name][0].lower()} {_figure(row, name)}"
                for name in list(_FIGURES)[:3]
                if _figure(row, name)
            ]
            accuracy = f"{row['accuracy']:.0%}, against {row['baseline_accuracy']:.0%}"
            found = f"{', '.join(known)}. Accuracy is {accuracy}"
        stated = f"{labels}: {found} for always saying “{row['baseline']}”."
        if row["over_baseline"] is None:
            yield Claim(
                "validation", f"{stated} Every label is the same, so that proves little.", tone="warning"
            )
            continue
        finding = _finding(row, "over_baseline", "that rule", row["items"], setups.height)
        verdict = decide(
            "validation",
            finding,
            whether="it beats that rule",
            above=f"By {_measure(row)}, it clearly beats that rule.",
            below=f"By {_measure(row)}, it is clearly worse than that rule.",
            unclear=f"By {_measure(row)}, these labels do not show that it beats that rule.",
            warns=("below", "unclear"),
        )
        yield Claim(verdict.kind, f"{stated} {verdict.words}", finding, verdict.tone)
    if "chosen" in rows["labels"]:
        what, why = "these figures hold", ""
        if rows["label"].count():
            what, why = "precision and accuracy hold", ": where a label is rarer, its precision is lower"
        yield Claim("chosen_labels", prefix + _CHOSEN.format(what=what, why=why))


def compared(rows: pl.DataFrame, prefix: str = "") -> Iterator[Claim]:
    """Of one criterion: each study and judge against the first."""
    others = rows.drop_nulls("gain").unique(_setup(rows), keep="first", maintain_order=True)
    for row in others.to_dicts():
        who, first = _name(row, "study", "judge", rows), _name(row, "versus_study", "versus_judge", rows)
        size = f"{abs(row['gain']):.2f}" if row["label"] is None else f"{100 * abs(row['gain']):.1f} points"
        gap = f"{size} of {_measure(row)}"
        yield decide(
            "validation_gain",
            _finding(row, "gain", first, row["paired_items"], others.height),
            whether=f"{who} and {first} differ",
            above=f"{prefix}{who} is clearly better than {first}, by {gap}.",
            below=f"{prefix}{who} is clearly worse than {first}, by {gap}.",
            unclear=f"{prefix}{who} and {first} differ by {gap}, which could be chance.",
            tone="answer",
        )


def _setup(rows: pl.DataFrame) -> list[str]:
    return [name for name in ("study", "judge") if name in rows]


def _name(row: dict[str, Any], study: str, judge: str, rows: pl.DataFrame) -> str:
    if study not in row:
        return f"Judge {row[judge]}"
    return f"{row[study]} ({row[judge]})" if rows["judge"].n_unique() > 1 else str(row[study])


def _measure(row: dict[str, Any]) -> str:
    return "mean error" if row["label"] is None else "balanced accuracy"


def _finding(row: dict[str, Any], name: str, against: str, items: int, among: int) -> Finding:
    return Finding(
        estimate=interval(row, name), test=_TEST, against=against, n=items, unit="item", among=among
    )


def _figure(row: dict[str, Any], name: str) -> str | None:
    if row[name] is None:
        return None
    return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"], _FIGURES[name][1])
