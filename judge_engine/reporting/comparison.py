"""A comparison of two models, as Markdown for a pull request. It quotes no transcript and no reply."""

import re
from collections.abc import Iterator, Sequence

from judge_engine.analysis.attrition import Check
from judge_engine.analysis.comparison import Comparison, Difference
from judge_engine.reporting.leads import preferred, to_settle
from judge_engine.reporting.wording import chance, count, number, with_interval

_FEWEST_MEETINGS = 10
"""A share of fewer says more than is known."""
_UNITS = {
    "strength": ("Strength, in log-odds", ".2f"),
    "capability": ("Capability", ".2f"),
    "points": ("Mean score", ".2f"),
    "share": ("Share", ".1%"),
}
_VERDICTS = {
    "better": "is better than",
    "worse": "is worse than",
    "higher": "scores higher than",
    "lower": "scores lower than",
    "tie": "ties with",
    "unsettled": "is not clearly different from",
}
_CHECKS = {
    "accuracy": ("Accuracy", "solves fewer items"),
    "missing": ("Missing attempts", "has more missing attempts"),
}


def comparison_markdown(comparison: Comparison) -> str:
    new, old = _code(comparison.new), _code(comparison.old)
    names = _names(comparison.differences)
    blocks = [f"## {new} against {old}", _gate(comparison, names)]
    blocks += [f"> {_inert(note)}" for note in comparison.notes]
    for name, difference in zip(names, comparison.differences, strict=True):
        blocks += [f"### {name}"] * bool(name) + list(_difference(difference, new, old))
    if comparison.checks:
        header = ["Check", "New", "Old", "Items", "Only new failed", "Only old failed"]
        blocks.append(_table(header, [_check(check) for check in comparison.checks]))
    return "\n\n".join(blocks)


def _gate(comparison: Comparison, names: Sequence[str]) -> str:
    beyond = f" by more than {comparison.margin:g}" if comparison.margin else ""
    faults = [f"clearly {_CHECKS[check.name][1]}" for check in comparison.checks if check.worse]
    for name, difference in zip(names, comparison.differences, strict=True):
        where = f" ({name})" if name else ""
        if difference.worse:
            faults.append(f"is clearly worse{beyond}{where}")
        elif difference.outranked:
            faults.append(f"is clearly ranked lower by the judge{where}")
    if faults:
        return f"**Fails.** The new model {', and '.join(faults)}."
    if comparison.undirected or not any(each.better for each in comparison.differences):
        return "**No verdict.** Say which direction of the rubric is better, with `--better`."
    return f"**Passes.** The new model is not shown to be worse{beyond}."


def _difference(found: Difference, new: str, old: str) -> Iterator[str]:
    label, form = _UNITS[found.unit]
    record, verdict = found.record, f"{new} {_VERDICTS[found.verdict]} {old}."
    if found.verdict == "unsettled" and found.worse:
        verdict = f"{new} is probably worse than {old}, though the 95% interval still reaches 0."
    elif found.verdict == "unsettled" and found.outranked:
        verdict = f"The judge clearly prefers {old}, though the difference in capability is not settled."
    yield f"{verdict} {to_settle(found.more_items)}" if found.verdict == "unsettled" else verdict

    rows = [
        [f"{label}: new − old (95% interval)", with_interval(found.difference, found.low, found.high, form)]
    ]
    if found.chance_better is not None:
        rows.append(["Chance that the new model is better", chance(found.chance_better)])
    if found.chance_preferred is not None:
        rows.append(
            ["Chance that the judge prefers it, over all that it read", chance(found.chance_preferred)]
        )
    if found.unit == "strength":
        rows.append(["How often the judge puts it first", preferred(found.difference, found.low, found.high)])
    if record.head_to_head is not None:
        tally = f"{record.wins:,} ahead, {record.ties:,} tied, {record.losses:,} behind"
        is_many = record.wins + record.ties + record.losses >= _FEWEST_MEETINGS
        rows.append(["Head to head", f"{record.head_to_head:.0%} ({tally})" if is_many else tally])
    yield _table([count(found.items, "item"), ""], rows)

    if len(record.benchmarks) > 1:
        rows = [
            [_code(each["benchmark"]), f"{each['head_to_head']:.0%}", f"{each['items']:,}"]
            for each in record.benchmarks
        ]
        yield _table(["Where they differ most", "Head to head", "Items"], rows)
    if record.judgments:
        rows = [
            [
                _code(f"{each['benchmark']} {each['item_id']}") if each["item_id"] else "A portfolio",
                number(each["lead"], ".3g"),
                ", ".join(map(_code, each["judgments"])),
            ]
            for each in record.judgments
        ]
        yield "<details><summary>The widest gaps. Read one with <code>judge-engine show</code></summary>"
        yield _table(["Item", "Lead, in places or points", "Judgments"], rows)
        yield "</details>"


def _check(check: Check) -> list[str]:
    name = _CHECKS[check.name][0]
    counts = (f"{each:,}" for each in (check.items, check.lost, check.gained))
    return [f"**{name}**" if check.worse else name, f"{check.new:.1%}", f"{check.old:.1%}", *counts]


def _names(differences: Sequence[Difference]) -> list[str]:
    """What tells each from the others."""
    keys = [key for each in differences[:1] for key in each.about]
    telling = [key for key in keys if len({each.about[key] for each in differences}) > 1]
    return [
        ", ".join(f"{key} {_code(each.about[key])}" for key in telling if each.about[key])
        for each in differences
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _code(text: str) -> str:
    """In a code span a name is no markup, link or mention."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _inert(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&#]", r"\\\g<0>", " ".join(text.split()))
