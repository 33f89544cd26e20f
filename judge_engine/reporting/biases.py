"""What sways the judge besides the work, and how far judges agree."""

from typing import Any

import polars as pl

from judge_engine.analysis.diagnostics import MEASURES
from judge_engine.analysis.frames import interval
from judge_engine.reporting import plots
from judge_engine.reporting.claims import Claim, decide, most_telling
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import Section, chart, estimate, fold, section, table, terms, tested
from judge_engine.reporting.wording import count
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL
from judge_engine.stats.findings import FEWEST, Finding

_NAMES = {
    "position_bias": "Shown earlier",
    "length_preference": "Longer",
    "own_family": "Own family",
    "own_family_given_capability": "Own family, as capable",
    "order_agreement": "Agrees across orders",
    "judge_agreement": "Agrees with other judges",
}
_FAVOURS = {
    "position_bias": ("transcripts shown earlier", "transcripts shown later"),
    "length_preference": ("longer transcripts", "shorter transcripts"),
    "own_family": ("its own family more than other judges do", "its own family less than other judges do"),
    "own_family_given_capability": ("its own family over equally capable models", "other families"),
}


def biases(run: Run) -> Section | None:
    if (rows := run.table("diagnostics")) is None:
        return None
    if "items" not in rows:
        return section("The judge", "", "Run the study again to test the judge for bias. That sends nothing.")
    rows = rows.drop_nulls("value").with_columns(name=pl.col("measure").replace(_NAMES))
    traits, agreement = (rows.filter(pl.col("measure").is_in(_FAVOURS) == each) for each in (True, False))
    found = findings(traits)
    enough = pl.col("items") >= FEWEST["item"]
    agreement = agreement.rename({"low": "value_low", "high": "value_high"}).filter(enough)
    shown = tested(traits, found, "value").filter(enough)
    points = plots.points(shown, "name", "value", series="judge")
    return section(
        "The judge",
        "Is it swayed by anything but the work? Each mark is what a transcript gains from one trait, and a "
        "line that crosses zero shows no clear effect. Position is bias, but length may go with quality.",
        *_favours(traits, found),
        chart("Judge biases", plots.intervals(points, "Change in the chance of winning", rule=0, form="%")),
        *(
            f"Judge {row['judge']} {row['name'].lower()} on {row['value']:.0%} of {count(row['n'], 'pair')}."
            for row in agreement.to_dicts()
        ),
        fold(
            "Measures and their meaning",
            table(
                every := pl.concat([shown, agreement], how="diagonal"),
                name="Measure",
                **estimate("value", "Value", ".1%"),
                n="Pairs",
                items="Items",
            ),
            terms({name: MEASURES[measure] for name, measure in every.select("name", "measure").rows()}),
        ),
    )


def findings(traits: pl.DataFrame) -> list[Finding]:
    """Every trait of every judge is one more chance to find a bias, so all share the level."""
    return [
        Finding(
            estimate=interval(row, "value", prefix=""),
            test="Clustered t-test",
            against="no preference",
            n=row["items"],
            unit="item",
            among=traits.height,
        )
        for row in traits.to_dicts()
    ]


def _favours(traits: pl.DataFrame, found: list[Finding]) -> list[Claim]:
    """Each clear preference or, if there is none, the nearest to being one."""

    def claim(row: dict[str, Any], finding: Finding) -> Claim:
        size = f"by {abs(row['value']) * 100:.1f} points in the chance of winning"
        above, below = (f"Judge {row['judge']} favours {side}, {size}." for side in _FAVOURS[row["measure"]])
        return decide(
            "bias",
            finding,
            whether="anything sways the judge",
            above=above,
            below=below,
            unclear="None of the traits below clearly sways the verdicts.",
            link=link(row, variant=FULL),
        )

    return most_telling(map(claim, traits.to_dicts(), found))
