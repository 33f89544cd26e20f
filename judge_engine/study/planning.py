"""What a study would send, and what that would cost. Nothing is sent here."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from judge_engine.analysis.remarks import in_words
from judge_engine.config.loading import load_study
from judge_engine.config.study import Study
from judge_engine.engine.calls import Call, Estimate, Judge
from judge_engine.engine.ceiling import Ceiling
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, NotComputableError
from judge_engine.jobs.choice import choose_job, refuse_unused, with_balanced_lists
from judge_engine.jobs.job import Job
from judge_engine.judging.judgments import Rehearsal
from judge_engine.judging.requests import JudgeRequest, Round
from judge_engine.judging.texts import Texts
from judge_engine.providers.registry import obstacle
from judge_engine.reporting.wording import dollars
from judge_engine.runs.reader import open_run
from judge_engine.runs.schema import FULL, MANIFEST, JobName, Manifest
from judge_engine.study.extending import inherit, require_same_basis
from judge_engine.study.manifest import manifest_of
from judge_engine.study.resuming import recall_caps, require_place, require_same_study, resumed
from judge_engine.study.upgrading import has_stored_lists, rerun_notes

_NOTHING_TO_JUDGE = (
    "No item has transcripts that can be judged. Add logs of the same items, or score each one by a [rubric]."
)

_WHY_AGAIN = {
    "cut_off": "were cut off under a lower output cap",
    "provider_error": "ended in the provider's error",
    "truncated_input": "were truncated to a smaller context",
    "unreadable": "gave no verdict that can be read",
}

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


@dataclass(eq=False)
class Prepared:
    """What planning built, for a run to go on with."""

    given: Study
    job: Job
    manifest: Manifest
    _rendered: list[tuple[Round, Texts]] = field(default_factory=list)

    def suits(self, study: Study) -> bool:
        """Whether it has the defaults that this study took over from a folder."""
        run, own = study.run, self.job.inputs.study.run
        same_protocols = run.protocols is None or {*run.protocols} == {*self.job.protocols}
        return run == self.given.run or (same_protocols and run.list_order == own.list_order)

    def first_round(self) -> Round:
        self.keep_first_round(*(rendered := self.take_first_round()))
        return rendered[0]

    def take_first_round(self) -> tuple[Round, Texts]:
        """The plan's own, so that a run renders nothing twice. Any further run gets a new one."""
        try:
            return self._rendered.pop()
        except IndexError:
            return self.job.first_round(texts := Texts()), texts

    def keep_first_round(self, first: Round, texts: Texts) -> None:
        self._rendered.append((first, texts))


@dataclass(frozen=True, kw_only=True)
class Plan:
    job: JobName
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
    enough_usd: float | None
    """A budget with room for that cost, and for the worst case that the longest call reserves."""
    hosts: list[str]
    """Every host that would receive text."""
    lines: list[Line]
    cut: dict[str, float]
    """The share of each model's text that would be cut to fit a judge's context, where any would."""
    notes: list[str]
    obstacles: list[str]
    """What must be mended before the study can run, such as a missing key."""
    prepared: Prepared = field(repr=False)

    def again(self) -> "Plan":
        """The same study priced anew, as after a pilot, whose replies make the estimate closer."""
        return _price(self.prepared)

    def require_ready(self) -> None:
        if self.obstacles:
            raise InputError("\n".join(self.obstacles))

    def require_folder(self, folder: Path) -> None:
        """Refuse a folder that the results could not go into."""
        prepared = self.prepared
        require_place(folder, prepared.job)
        recall_caps(prepared.job, folder)
        require_same_study(folder, prepared.job, prepared.manifest, prepared.first_round(), _sending(self))

    def as_dict(self) -> dict[str, Any]:
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        return shown | {"lines": [asdict(line) for line in self.lines]}


def plan(study: StudyLike, *, out: str | Path | None = None) -> Plan:
    """Price a study. With `out`, price it as it would resume in that folder, and check that it could."""
    given = load_study(study)
    own = given if out is None else resumed(given, Path(out))
    earlier = open_run(own.task.extends) if own.task.extends else None
    job = choose_job(inherit(own, earlier) if earlier else own, earlier)
    refuse_unused(job, given)
    manifest = manifest_of(job)
    if earlier:
        require_same_basis(job, manifest, earlier)
    folder = None if out is None else Path(out)
    recall_caps(job, folder)
    planned = _price(Prepared(given, job, manifest))
    if folder:
        planned.require_folder(folder)
    return replace(planned, notes=[*planned.notes, *_upgrade_notes(planned, folder)])


def plan_job(job: Job) -> Plan:
    """Price a job that is chosen already."""
    return _price(Prepared(job.inputs.study, job, manifest_of(job)))


def _sending(planned: Plan) -> str:
    cost = "" if planned.cost_usd is None else f" for {dollars(planned.cost_usd)}"
    return f"{planned.calls:,} calls would be sent{cost}"


def _upgrade_notes(planned: Plan, folder: Path | None) -> Iterator[str]:
    prepared, job = planned.prepared, planned.prepared.job
    if folder and (folder / MANIFEST).exists():
        price = _sending(planned) if planned.calls else None
        yield from rerun_notes(open_run(folder), job, prepared.manifest, prepared.first_round(), price)
    elif planned.hosts and (former := with_balanced_lists(job)) and has_stored_lists(former):
        reusing = _price(Prepared(prepared.given, former, prepared.manifest))
        if reusing.input_tokens < planned.input_tokens:
            yield (
                "The cache has replies to lists in the order of release 0.1.0. To judge by those lists, set "
                '[run] list_order = "balanced", or give --out the folder that has them. '
                f"Then {_sending(reusing)}."
            )


def _price(prepared: Prepared) -> Plan:
    job, run = prepared.job, prepared.job.inputs.study.run
    first, texts = prepared.take_first_round()
    with Engine(run.cache) as engine:
        later = _later_rounds(job, first, engine)
        whole = Round(first.requests + later, first.others) if later else first
        notes = [note.text for note in (*job.notes(), *first.notes, *in_words(job.remarks))]
        is_repeat = job.inputs.earlier and not prepared.manifest.newcomers
        if job.judges and not (whole.requests or is_repeat):
            raise NotComputableError("\n".join([_NOTHING_TO_JUDGE, *notes]))
        calls = whole.calls()
        estimates = whole.estimates = {judge: engine.estimate(judge, own) for judge, own in calls.items()}
        lines = [
            line for judge, own in calls.items() for line in _lines(engine, judge, own, estimates[judge])
        ]
    prepared.keep_first_round(first, texts)
    sending = {judge: estimate for judge, estimate in estimates.items() if estimate.calls}
    if later and sending:
        notes.append(
            f"{len(later):,} requests depend on earlier replies, so their number and cost are estimates."
        )
    notes += [note for judge, estimate in sending.items() for note in _cost_notes(judge, estimate)]
    costs, times = ([getattr(each, name) for each in sending.values()] for name in ("cost_usd", "seconds"))
    cost_usd = None if None in costs else float(sum(costs))
    reserved_usd = max((_most_reserved(judge, calls[judge]) for judge in sending), default=0.0)
    return Plan(
        job=job.name,
        calls=sum(each.calls for each in estimates.values()),
        cached=sum(each.cached for each in estimates.values()),
        waiting=sum(each.waiting for each in estimates.values()),
        input_tokens=sum(each.input_tokens for each in estimates.values()),
        output_tokens=sum(each.output_tokens for each in estimates.values()),
        cost_usd=cost_usd,
        seconds=None if None in times else max(times, default=0.0),
        budget_usd=run.budget_usd,
        enough_usd=None if cost_usd is None else cost_usd + reserved_usd,
        hosts=sorted({judge.provider.host for judge in sending if judge.provider.host}),
        lines=lines,
        cut=_cut_shares(whole.requests),
        notes=notes,
        obstacles=[] if run.scheduler else list(_obstacles(estimates)),  # Workers hold a cluster's keys.
        prepared=prepared,
    )


def _later_rounds(job: Job, first: Round, engine: Engine) -> list[JudgeRequest]:
    with TemporaryDirectory() as scratch:
        so_far = Rehearsal(Path(scratch), Texts(), engine)
        return [
            request for asked in job.rounds(first, so_far) if asked is not first for request in asked.requests
        ]


def _most_reserved(judge: Judge, calls: Sequence[Call]) -> float:
    return Ceiling(judge).worst(max(call.size for call in calls), judge.highest_cap, marked=True)


def _cost_notes(judge: Judge, estimate: Estimate) -> Iterator[str]:
    for failure, why in _WHY_AGAIN.items():
        if count := estimate.asked_again.get(failure):
            yield f"Judge {judge.name!r}: {count:,} calls are sent again, because they {why}."
    if estimate.thinking_usd:
        yield (
            f"Judge {judge.name!r} is priced for short replies. If it thinks before it answers, expect "
            f"about {dollars(estimate.thinking_usd)}. A pilot tells which."
        )


def _obstacles(estimates: Mapping[Judge, Estimate]) -> Iterator[str]:
    for judge, estimate in estimates.items():
        if (estimate.calls or estimate.waiting) and (lacking := obstacle(judge.provider)):
            yield f"Judge {judge.name!r}: {lacking}"


def _lines(engine: Engine, judge: Judge, calls: Sequence[Call], whole: Estimate) -> Iterator[Line]:
    by_variant: defaultdict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_variant[call.condition.variant if isinstance(call, JudgeRequest) else ""].append(call)
    seen: set[int] = set()
    for variant, own in by_variant.items():
        part = whole
        if len(by_variant) > 1:
            distinct = {hash(call.digest): call for call in own}
            part = engine.estimate(judge, [call for short, call in distinct.items() if short not in seen])
            seen.update(distinct)
        figures = part.waiting, part.input_tokens, part.output_tokens, part.cost_usd, part.seconds
        cached = len(own) - part.calls - part.waiting
        yield Line(judge.name, variant, judge.provider.host, part.calls, cached, *figures)


def _cut_shares(requests: Sequence[JudgeRequest]) -> dict[str, float]:
    cut, kept = Counter[str](), Counter[str]()
    if any(shown.cut_chars for request in requests for shown in request.shown):
        for request in requests:
            for shown in request.shown if request.condition.variant == FULL else ():
                cut[shown.model] += shown.cut_chars
                kept[shown.model] += shown.content_chars
    return {model: chars / (chars + kept[model]) for model, chars in sorted(cut.items()) if chars}
