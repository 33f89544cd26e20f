"""What a report is made of. `report.html` lays these out, and knows nothing of their meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from judge_engine.reporting.cautions import cautions
from judge_engine.reporting.charts import Spec
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.links import links
from judge_engine.reporting.wording import SIGNIFICANT
from judge_engine.stats.findings import Finding

MAX_ROWS = 400
"""A table shows so many rows. The run folder has the rest."""

MAX_PANELS = 24
"""So many tasks get a chart. Tables hold them all."""

Column = str | tuple[str, str]
"""A heading, or a heading and a number format."""
Figure = tuple[str, str, str]
"""A headline number: its label, its value and a detail."""


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    plot: Spec


@dataclass(frozen=True, slots=True)
class Table:
    rows: pl.DataFrame
    columns: dict[str, Column]
    left_out: int
    links: Sequence[str]
    """For each row, the judgments behind it. Only a table of models has any."""


@dataclass(frozen=True, slots=True)
class Links:
    """Models' names, each with the address of its judgments."""

    lead: str
    addresses: dict[str, str]


@dataclass(frozen=True, slots=True)
class Terms:
    meanings: dict[str, str]
    models: dict[str, Links] = field(default_factory=dict)
    """Those to which a term applies."""


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    guide: str
    """A sentence or two on how to read it."""
    parts: Sequence["Part"]
    folded: bool

    def walk(self) -> Iterator[tuple["Part", str]]:
        """Every part at any depth, with the nearest guide above it."""
        for part in self.parts:
            if isinstance(part, Section):
                yield from ((each, guide or self.guide) for each, guide in part.walk())
            else:
                yield part, self.guide

    def charts(self) -> Iterator[Chart]:
        return (part for part, _ in self.walk() if isinstance(part, Chart))


Part = str | Claim | Chart | Table | Links | Terms | Section


@dataclass(frozen=True, slots=True)
class Answer:
    """What one job or experiment found: the claims that open the report, and the evidence for them."""

    sentences: Sequence[str | Claim]
    figures: Sequence[Figure]
    sections: Sequence[Section | None]


def section(title: str, guide: str, *parts: Part | None, folded: bool = False) -> Section | None:
    """Parts that do not apply are left out, and so is a section that has none."""
    present = [part for part in parts if part]
    return Section(title, guide, present, folded) if present else None


def fold(title: str, *parts: Part | None) -> Section | None:
    return section(title, "", *parts, folded=True)


def chart(title: str, plot: Spec | None) -> Chart | None:
    return None if plot is None else Chart(title, plot)


def terms(meanings: dict[str, str]) -> Terms | None:
    return Terms(meanings) if meanings else None


def model_links(lead: str, rows: pl.DataFrame) -> Links:
    rows = rows.unique("model", keep="first", maintain_order=True).head(MAX_ROWS)
    return Links(lead, dict(zip(rows["model"], links(rows), strict=True)))


def flags(rows: pl.DataFrame) -> Terms | None:
    """Each `flag` in words, with the models that have it."""
    found = cautions(rows)
    meanings = {name: words for name, (words, _) in found.items()}
    return (
        Terms(meanings, {name: model_links("", own) for name, (_, own) in found.items()}) if found else None
    )


def panels(each: Sequence[tuple[str, Sequence[Part | None]]]) -> Sequence[Part | None]:
    """Each task's parts under its name. Of more than two, only the first is open."""
    if len(each) == 1:
        return each[0][1]
    return [section(name, "", *parts, folded=len(each) > 2 and n > 0) for n, (name, parts) in enumerate(each)]


_KEYS = (
    "task",
    "domain",
    "period",
    "variant",
    "criterion",
    "label",
    "protocol",
    "judge",
    "model",
    "benchmark",
)


def table(rows: pl.DataFrame | None, **columns: Column) -> Table | None:
    """The columns that name a row, then `columns`. Any that is absent or says nothing is left out."""
    if rows is None or rows.is_empty():
        return None
    if "task" in rows and "domain" in rows:
        rows = rows.drop("task")
    keys = {name: name.capitalize() for name in _KEYS if name in rows and rows[name].n_unique() > 1}
    wanted = keys | columns
    shown = {name: column for name, column in wanted.items() if name in rows and _says_anything(rows[name])}
    kept = rows.head(MAX_ROWS)
    return Table(kept, shown, rows.height - kept.height, links(kept).to_list() if "model" in shown else [])


def tested(rows: pl.DataFrame, found: Sequence[Finding], name: str = "difference") -> pl.DataFrame:
    """The rows with their findings' own intervals and p-values, so that one test is all that is shown."""
    columns = dict.fromkeys([name, f"{name}_low", f"{name}_high", f"{name}_p"], pl.Float64)
    return rows.with_columns(
        pl.DataFrame([each.adjusted for each in found], columns, orient="row").fill_nan(None)
    )


def estimate(name: str, heading: str, form: str = ".2f", *, prefix: str | None = None) -> dict[str, Column]:
    """The columns of a value and its interval, `NAME_low` to `NAME_high` unless `prefix` is given."""
    start = f"{name}_" if prefix is None else prefix
    return {name: (heading, form), f"{start}low": ("95% low", form), f"{start}high": ("95% high", form)}


MEANS = {
    **estimate("mean", "Mean", SIGNIFICANT, prefix=""),
    "n": "Transcripts",
    "items": "Items",
    "failed": "Failed",
}
"""The columns of a table of mean scores."""


def _says_anything(column: pl.Series) -> bool:
    return bool((column != "").any()) if column.dtype == pl.String else column.count() > 0
