"""What each of the browser's filters means.

A *term* is a name and a value, such as `("won", "alder-1")`, and stands for some of a run's judgments in an
order. The page turns its address into terms, and lists the judgments that have them all. The server looks
terms up here, and the file carries them ready-made, so neither defines a filter of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from string import ascii_uppercase
from typing import Any

import polars as pl

from judge_engine.runs.reader import Run
from judge_engine.runs.schema import IS_STEP, JUDGMENTS, QUOTES, lone_criterion

Term = tuple[str, str]
_Terms = Callable[[], pl.LazyFrame]

_NAMES = ("domain", "period", "variant", "judge", "kind", "benchmark", "failure")
_LISTED = ("id", *_NAMES, "item_id", "repeat", "models", "attempts", "ranks", "answers")
_PORTFOLIO = ("anchors", "estimates", "reasons")

IS_PORTFOLIO = pl.col("kind") == "portfolio"
_IS_PREPARATORY = IS_STEP | (pl.col("kind") == "notes")
"""Such judgments serve another, and are listed after the rest."""

_BEST, _WORST = pl.col("ranks").list.min(), pl.col("ranks").list.max()


def _with_models(column: str) -> pl.Expr:
    """The same number where each model has the same value in a parallel list, whatever their order."""
    models, values = (pl.col(name).list.eval(pl.element().hash()) for name in ("models", column))
    return (models * values).list.sum()


_OUTCOME = _with_models("ranks")
_SUBJECT = (
    pl.when(IS_PORTFOLIO)
    .then(pl.struct("domain", "period", "variant", "judge", "group").hash())
    .otherwise(pl.struct(pl.col("kind") == "notes", "benchmark", "item_id", _with_models("attempts")).hash())
)
_CASE = pl.struct("subject", "variant", "kind").hash()


class Index:
    """A run's judgments without their texts, in about 110 bytes each.

    `row` is a judgment's place in the file. `subject` is the same for the same transcripts, in any order or
    view and before any judge.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        scan = run.scan(JUDGMENTS).with_row_index("row")
        rows = (
            scan.with_columns(answers=pl.when(~IS_STEP).then("answers"))
            .select("row", *_LISTED, "part", subject=_SUBJECT)
            .with_columns(
                pl.col(_NAMES).cast(pl.Categorical), pl.col("models", "answers").cast(pl.List(pl.Categorical))
            )
            .collect(engine="streaming")
        )
        # One column at a time, so that the whole is never held twice.
        self.rows = pl.DataFrame([rows.drop_in_place(name).rechunk() for name in rows.columns])
        portfolios = scan.filter(IS_PORTFOLIO) if "portfolio" in self.rows["kind"] else scan.clear()
        self._portfolios = portfolios.select("row", "models", *_PORTFOLIO).collect(engine="streaming")
        self.filters = dict(self._filters())
        """By name, the `row` and `value` of every term. Rows come in the order in which they are listed."""
        self.having = lru_cache(maxsize=16)(self._having)

    @cached_property
    def criteria(self) -> dict[str, Sequence[float] | None]:
        """The name of each of a judgment's `answers`, and its scale unless it has labels."""
        if "rubric" not in self.rows["kind"]:
            return {"score": (1, 10)} if "absolute" in self.rows["kind"] else {}
        rubric: dict[str, Any] = self.run.manifest.study["rubric"]
        asked = rubric.get("criteria") or {lone_criterion(rubric.get("scale")): rubric}
        return {name: each.get("scale") for name, each in asked.items()}

    def menus(self) -> dict[str, list[str]]:
        """The values that the run has, for each name that is chosen from a menu."""
        names = [*_NAMES, "model", *(f"label:{name}" for name in self.criteria)]
        values = pl.collect_all(self.filters[name]().select(pl.col("value").unique()) for name in names)
        return {name: sorted(each["value"]) for name, each in zip(names, values, strict=True)}

    def matching(self, terms: Sequence[Term]) -> pl.Series:
        """The rows that have all the terms, in the order of the first."""
        rows, *others = [self.having(*term) for term in terms]
        for other in others:
            rows = rows.filter(self.mask(other).gather(rows))
        return rows

    def mask(self, rows: pl.Series) -> pl.Series:
        return pl.repeat(0, self.rows.height, dtype=pl.UInt8, eager=True).scatter(rows, 1) == 1

    def listed(self, rows: pl.Series) -> pl.DataFrame:
        """What a line of the list shows. JavaScript's numbers cannot hold a hash, so it goes as text."""
        lines = self.rows[rows].with_columns(pl.col("subject").cast(pl.String))
        return lines.join(self._portfolios.drop("models"), on="row", how="left", maintain_order="left")

    def _having(self, name: str, value: str) -> pl.Series:
        if name not in self.filters:
            return self.rows["row"].clear()
        terms = self.filters[name]()
        sought = pl.lit(value).cast(terms.collect_schema()["value"], strict=False)
        return terms.filter(pl.col("value") == sought).select("row").collect()["row"]

    def _filters(self) -> Iterator[tuple[str, _Terms]]:
        """Those that apply to this run. A name that ends in `:CRITERION` looks at that criterion alone."""
        for name in (*_NAMES, "subject"):
            yield name, partial(self._column, pl.col(name))
        yield "item", partial(self._column, pl.col("item_id"))
        yield "model", self._models
        if self.rows["ranks"].count():
            yield "won", partial(self._ranked, _BEST)
            yield "lost", partial(self._ranked, _WORST)
            yield "verdict", self._winning_position
            yield "orders", self._reordered
        yield "label", partial(self._each, pl.col("answers").list.unique())
        yield "all", lambda: _listing(self._weighty_first())
        if self.rows["failure"].count():
            yield "failed", lambda: _listing(self.rows.lazy().drop_nulls("failure"))
        if (self.run.path / QUOTES).exists():
            yield "invented", self._invented
        answers = {
            name: pl.col("answers").list.get(place, null_on_oob=True)
            for place, name in enumerate(self.criteria)
        }
        for name, answer in answers.items():
            yield f"label:{name}", partial(self._column, answer)
        for suffix, names in {"": [*answers], **{f":{name}": [name] for name in answers}}.items():
            scores = [_share(answers[name], scale) for name in names if (scale := self.criteria[name])]
            labels = [answers[name] for name in names if not self.criteria[name]]
            if scores:
                yield f"lowest{suffix}", partial(self._ordered, scores)
                yield f"highest{suffix}", partial(self._ordered, [-score for score in scores])
            if labels:
                yield f"rare{suffix}", partial(self._rare, labels)
            ranking = [_OUTCOME] if self.rows["ranks"].count() and not suffix else []
            if names or ranking:
                yield f"disputed{suffix}", partial(self._disputed, scores, labels + ranking)

    def _column(self, value: pl.Expr) -> pl.LazyFrame:
        return self.rows.lazy().select("row", value=value).drop_nulls()

    def _each(self, values: pl.Expr) -> pl.LazyFrame:
        return self._column(values).explode("value").drop_nulls()

    def _weighty_first(self) -> pl.LazyFrame:
        return pl.concat(self.rows.lazy().filter(each) for each in (~_IS_PREPARATORY, _IS_PREPARATORY))

    def _models(self) -> pl.LazyFrame:
        """The portfolios that estimate a model come first, since they hold the judge's reasons."""
        shown = self._portfolios.lazy().with_columns(pl.col("models").cast(pl.List(pl.Categorical)))
        estimated = shown.drop_nulls("estimates").explode("models", "estimates").drop_nulls("estimates")
        rest = self._weighty_first().select("row", "models").explode("models")
        firsts = estimated.select("row", "models")
        others = rest.join(firsts, on=["row", "models"], how="anti", maintain_order="left")
        return pl.concat([firsts, others]).rename({"models": "value"})

    def _invented(self) -> pl.LazyFrame:
        quoting = self.run.scan(QUOTES).filter("invented").select(id="judgment")
        return _listing(self._weighty_first().join(quoting, on="id", how="semi", maintain_order="left"))

    def _ranked(self, rank: pl.Expr) -> pl.LazyFrame:
        """The models with this rank, unless all are tied."""
        decided = self.rows.lazy().select("row", "ranks", value="models", rank=rank).filter(_BEST < _WORST)
        return (
            decided.explode("value", "ranks").filter(pl.col("ranks") == pl.col("rank")).drop("ranks", "rank")
        )

    def _winning_position(self) -> pl.LazyFrame:
        """`A` for the first shown, and so on, or `tie` if several share the best rank."""
        alone = (pl.col("ranks") - _BEST).list.count_matches(0) == 1
        letter = pl.col("ranks").list.arg_min().replace_strict(dict(enumerate(ascii_uppercase)), default=None)
        return self._column(pl.when(alone).then(letter).when(_BEST.is_not_null()).then(pl.lit("tie")))

    def _ordered(self, keys: Sequence[pl.Expr]) -> pl.LazyFrame:
        """The judgments that have any of the keys, by their least. Such a term's value is empty."""
        keyed = self.rows.lazy().select("row", key=pl.min_horizontal(keys))
        return _listing(keyed.drop_nulls().sort("key", maintain_order=True))

    def _rare(self, labels: Sequence[pl.Expr]) -> pl.LazyFrame:
        """Any label but a criterion's commonest, the rarest first."""
        keys = []
        for label in labels:
            counts = self._column(label).group_by("value").len().collect()
            rare = counts.sort("len", pl.col("value").cast(pl.String), descending=[True, False])[1:]
            keys.append(
                label.to_physical().replace_strict(rare["value"].to_physical(), rare["len"], default=None)
            )
        return self._ordered(keys)

    def _disputed(self, scores: Sequence[pl.Expr], others: Sequence[pl.Expr]) -> pl.LazyFrame:
        """Different verdicts on one subject in one view, the widest first. Two labels are a scale apart."""
        verdicts = {
            str(n): each for n, each in enumerate([*scores, *(each.to_physical() for each in others)])
        }
        spread = pl.max_horizontal(_range(name).clip(0, 1).cast(pl.Float32) for name in verdicts)
        return _by_spread(self.rows.lazy().select("row", case=_CASE, **verdicts), spread)

    def _reordered(self) -> pl.LazyFrame:
        """One judge ranked one subject differently in different orders."""
        case = pl.struct(_CASE, "judge").hash()
        rows = self.rows.lazy().select("row", case=case, order=pl.col("models").hash(), outcome=_OUTCOME)
        return _by_spread(rows.drop_nulls(), pl.min_horizontal(_range("order"), _range("outcome"), 1))


def _range(name: str) -> pl.Expr:
    return pl.col(name).max() - pl.col(name).min()


def _by_spread(rows: pl.LazyFrame, spread: pl.Expr) -> pl.LazyFrame:
    """The rows of each `case` that has any spread, together, the widest first."""
    cases = rows.group_by("case", maintain_order=True).agg("row", spread=spread).filter(pl.col("spread") > 0)
    return _listing(cases.sort("spread", descending=True, maintain_order=True).select("row").explode("row"))


def _share(answer: pl.Expr, scale: Sequence[float]) -> pl.Expr:
    """A score as a share of its scale, so that criteria can be compared."""
    return (answer.cast(pl.String).cast(pl.Float32, strict=False) - scale[0]) / (scale[1] - scale[0])


def _listing(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.select("row", value=pl.lit("", pl.Categorical))
