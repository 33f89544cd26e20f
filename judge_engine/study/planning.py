"""What a study would send, and what that would cost. Nothing is sent here."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from judge_engine.config.loading import load_study
from judge_engine.config.study import Study
from judge_engine.engine.calls import Call, Estimate, Judge
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, NotComputableError
from judge_engine.judging.groups import Group, Groups
from judge_engine.judging.texts import Texts
from judge_engine.protocols.registry import PROTOCOLS
from judge_engine.providers.registry import obstacle
from judge_engine.study.docket import Docket
from judge_engine.study.drafting import Drafter
from judge_engine.study.embedding import Embedder
from judge_engine.study.identity import require_room, require_same_basis
from judge_engine.study.inputs import Inputs, gather
from judge_engine.study.remarks import in_words
from judge_engine.study.shelf import kept_docket
from judge_engine.study.variants import Grid, expand
from judge_engine.tasks.roster import note

_NOTHING_TO_JUDGE = (
    "No item has transcripts that can be judged. Add logs of the same items, or score each one by a [rubric]."
)

StudyLike = Study | str | Path | Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Line:
    """One judge's share of one variant. A request that an earlier line makes counts here as cached."""

    judge: str
    variant: str
    host: str | None
    calls: int
    cached: int
    waiting: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    seconds: float | None


@dataclass(frozen=True, eq=False)
class Prepared:
    """What planning built, for `run` to go on with."""

    inputs: Inputs
    grid: Grid
    docket: Docket
    embedder: Embedder | None
    notes: list[str]

    def calls(self) -> dict[Judge, Iterable[Call]]:
        calls: dict[Judge, Iterable[Call]] = dict(self.docket.work())
        if self.embedder and self.embedder.judge:
            calls[self.embedder.judge] = list(self.embedder.calls.values())
        return calls


@dataclass(frozen=True, kw_only=True)
class Plan:
    calls: int
    """Calls that would be sent. With `interval_width`, the most that would."""
    cached: int
    waiting: int
    """Calls in a batch that is submitted and not yet collected."""
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None when a judge's price is unknown."""
    seconds: float | None
    """None when a judge's speed is unknown."""
    budget_usd: float | None
    hosts: list[str]
    """Every host that would receive text."""
    lines: list[Line]
    cut: dict[str, float]
    """The share of each model's text that would be cut to fit a judge's context, where any would."""
    notes: list[str]
    obstacles: list[str]
    """What must be mended before the study can run, such as a missing key."""
    prepared: Prepared = field(repr=False)
    estimates: dict[Judge, Estimate] = field(repr=False)

    def again(self) -> "Plan":
        """The same study priced anew, as after a pilot, whose replies make the estimate closer."""
        return _price(self.prepared)

    def require_ready(self) -> None:
        if self.obstacles:
            raise InputError("\n".join(self.obstacles))

    def as_dict(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name not in ("prepared", "estimates")}
        return shown | {"lines": [asdict(line) for line in self.lines]}


def plan(study: StudyLike, *, out: str | Path | None = None) -> Plan:
    """Price a study. With `out`, first check that its results could go into that folder."""
    inputs = gather(load_study(study))
    if inputs.earlier:
        require_same_basis(inputs, inputs.earlier)
    if out is not None:
        require_room(Path(out), inputs)
    return _price(_prepare(inputs))


def _price(prepared: Prepared) -> Plan:
    run = prepared.inputs.study.run
    calls = prepared.calls()
    estimates: dict[Judge, Estimate] = {}
    lines: list[Line] = []
    with Engine(run.cache) as engine:
        for judge, own in calls.items():
            estimates[judge] = engine.estimate(judge, own)
            lines += _lines(engine, judge, own, estimates[judge])
    sending = {judge: estimate for judge, estimate in estimates.items() if estimate.calls}
    costs, times = ([getattr(each, name) for each in sending.values()] for name in ("cost_usd", "seconds"))
    return Plan(
        calls=sum(each.calls for each in estimates.values()),
        cached=sum(each.cached for each in estimates.values()),
        waiting=sum(each.waiting for each in estimates.values()),
        input_tokens=sum(each.input_tokens for each in estimates.values()),
        output_tokens=sum(each.output_tokens for each in estimates.values()),
        cost_usd=None if None in costs else float(sum(costs)),
        seconds=None if None in times else max(times, default=0.0),
        budget_usd=run.budget_usd,
        hosts=sorted({judge.provider.host for judge in sending if judge.provider.host}),
        lines=lines,
        cut=prepared.docket.cut_shares(),
        notes=prepared.notes + in_words([*prepared.grid.notes, *prepared.grid.skipped]),
        obstacles=[] if run.scheduler else list(_obstacles(estimates)),  # Workers hold a cluster's keys.
        prepared=prepared,
        estimates=estimates,
    )


def _obstacles(estimates: Mapping[Judge, Estimate]) -> Iterator[str]:
    for judge, estimate in estimates.items():
        if (estimate.calls or estimate.waiting) and (lacking := obstacle(judge.provider)):
            yield f"Judge {judge.name!r}: {lacking}"


def _prepare(inputs: Inputs) -> Prepared:
    grid = expand(inputs)
    drafter = Drafter(inputs, grid.variants)
    # Transcripts that were given in memory leave nothing in the home folder.
    docket = kept_docket(drafter) if inputs.corpus.logs else drafter.advance(drafter.blank(Texts()))
    notes = [
        *inputs.corpus.notes,
        *inputs.tasks.notes,
        *map(str, inputs.tasks.skipped),
        *_notes(inputs, docket),
    ]
    if inputs.judges and not docket.slates:
        raise NotComputableError("\n".join([_NOTHING_TO_JUDGE, *notes]))
    embedder = None
    if inputs.study.embeddings and any(PROTOCOLS[name].needs == "embeddings" for name in inputs.protocols):
        embedder = Embedder(inputs.study.embeddings)
        for variant in grid.variants:
            if variant.source is None:
                for transcript in inputs.corpus.load_many(inputs.observed(variant.task)["row"]):
                    embedder.request(transcript, variant.view)
    return Prepared(inputs, grid, docket, embedder, notes)


def _notes(inputs: Inputs, docket: Docket) -> Iterator[str]:
    for task in inputs.tasks.tasks:
        where = f" in {task.name}" if task.name else ""
        yield from note(
            f'Judges see no reasoning{where}, unless [run] withheld_reasoning = "keep". It was withheld by',
            inputs.withheld(task),
        )
    yield from note(
        f"{docket.too_short.total():,} transcripts are too short to be compared, from",
        docket.too_short,
    )
    for judge in inputs.judges:
        if judge.provider.host and judge.provider.context_tokens is None:
            yield f"Judge {judge.name!r} has no known context, so nothing is cut. Set its context_tokens."
    if inputs.study.judges and not inputs.judge_names:
        yield "None of the protocols needs a judge, so none is called."


def _lines(engine: Engine, judge: Judge, calls: Iterable[Call], whole: Estimate) -> Iterator[Line]:
    by_variant = calls.by_variant() if isinstance(calls, Groups) else {}
    seen: set[int] = set()

    def unseen(own: Groups) -> Iterator[Group]:
        for group in own:
            if (short := hash(group.digest)) not in seen:
                seen.add(short)
                yield group

    for variant in by_variant or [""]:
        part, cached = whole, whole.cached
        if len(by_variant) > 1:
            part = engine.estimate(judge, unseen(by_variant[variant]))
            cached = len(by_variant[variant]) - part.calls - part.waiting
        figures = part.waiting, part.input_tokens, part.output_tokens, part.cost_usd, part.seconds
        yield Line(judge.name, variant, judge.provider.host, part.calls, cached, *figures)
