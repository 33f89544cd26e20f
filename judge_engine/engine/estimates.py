"""What calls would cost, learned from the replies that are already stored."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from judge_engine.engine.calls import Call, Estimate, Judge
from judge_engine.engine.clock import Clock
from judge_engine.engine.journal import Journal
from judge_engine.engine.prefixes import Prefixes
from judge_engine.engine.replies import CallState, input_tokens, judge_id, next_states, replay
from judge_engine.engine.store import Store, insistently
from judge_engine.providers.records import Reply, Usage

_PLAIN_REPLY_TOKENS = 600
KEPT_USAGES = 200


@dataclass(slots=True)
class Sample:
    """Sums over finished calls, with all their attempts."""

    calls: int = 0
    asks: int = 0
    size: int = 0
    input: int = 0
    output: int = 0
    latency_ms: int = 0

    def add(self, state: CallState) -> None:
        if state.last is not None and (tokens := input_tokens(state.usage)):
            self.calls += 1
            self.asks += state.asks
            self.size += state.call.size
            self.input += tokens
            self.output += state.usage.output
            self.latency_ms += state.last.latency_ms * state.asks


@dataclass(slots=True)
class _Band:
    """Calls of about one size. Prices rise with a request's length, so each band is priced at its mean."""

    calls: int = 0
    size: int = 0
    tokens: int = 0
    read: int = 0
    written: int = 0


def size_band(size: int) -> int:
    """`size` rounded up to seven binary digits, which adds less than 2%."""
    shift = max(0, size.bit_length() - 7)
    return -(-size >> shift) << shift


def estimate(store: Store, judge: Judge, calls: Iterable[Call], earlier: Sample, clock: Clock) -> Estimate:
    """`earlier` stands in when none of these calls has a stored reply, and starts as the first that do."""
    identity, source = judge_id(judge), iter(calls)
    journal, prefixes = Journal(store.batches, identity), Prefixes(judge, clock)
    insistently(journal.refresh)
    sample, seen, first, has_verdict = Sample(), set[int](), list[tuple[int, Reply]](), False
    unsent, total, waiting = defaultdict[int, _Band](_Band), 0, 0
    while chunk := next_states(identity, source):
        total += len(chunk)
        states = []
        for state in chunk:
            if (short := hash(state.key)) not in seen:
                seen.add(short)
                states.append(state)
        insistently(replay, store.replies, states)
        if len(first) < KEPT_USAGES:
            first += [(state.call.size, state.last.reply) for state in states if state.last]
        has_verdict = has_verdict or any(state.verdict is not None for state in states)
        for state in states:
            if state.done:
                sample.add(state)
        states = [state for state in states if not state.done]
        prefixes.mark(states)
        for state in states:
            if journal.pending and state.reply_key in journal.pending:
                waiting += 1
            else:
                _count(state, unsent, prefixes)

    if not earlier.calls:
        for total_name in Sample.__slots__:
            setattr(earlier, total_name, getattr(sample, total_name))
    sample = sample if sample.calls else earlier
    usages = [(band.calls, _mean_usage(judge, band, sample)) for band in unsent.values()]
    count = sum(calls for calls, _ in usages)
    return Estimate(
        calls=count,
        cached=total - count - waiting,
        waiting=waiting,
        model=next((reply.model for _, reply in first if reply.model), ""),
        has_verdict=has_verdict,
        usages=tuple((size, reply.usage) for size, reply in first),
        input_tokens=sum(calls * input_tokens(usage) for calls, usage in usages),
        output_tokens=sum(calls * usage.output for calls, usage in usages),
        cost_usd=_price(judge, usages),
        seconds=_seconds(judge, usages, sample) if count else 0.0,
        size=sum(band.size for band in unsent.values()),
    )


def _count(state: CallState, bands: dict[int, _Band], prefixes: Prefixes) -> None:
    size = state.call.size
    band = bands[size_band(size)]
    band.calls += 1
    band.size += size
    band.tokens += state.call.tokens
    if state.shared:
        digest, _, tokens = state.shared
        if prefixes.is_warm(digest):
            band.read += tokens
        else:
            band.written += tokens
        prefixes.touch(digest)


def _mean_usage(judge: Judge, band: _Band, sample: Sample) -> Usage:
    if sample.calls:
        tokens = band.size * sample.input / max(1, sample.size)
        output = round(sample.output / sample.calls)
    else:
        tokens, cap = band.tokens, judge.provider.max_output_tokens
        output = cap // 2 if judge.settings.reasoning_effort else min(cap, _PLAIN_REPLY_TOKENS)
    scale = tokens / max(1, band.tokens) / band.calls
    read, written = round(band.read * scale), round(band.written * scale)
    return Usage(max(0, round(tokens / band.calls) - read - written), read, written, output)


def _price(judge: Judge, usages: list[tuple[int, Usage]]) -> float | None:
    if not is_priced(judge):
        return None
    batch = judge.settings.batch
    return sum((calls * (judge.provider.cost(usage, batch=batch) or 0.0) for calls, usage in usages), 0.0)


def is_priced(judge: Judge) -> bool:
    return judge.provider.cost(Usage(1), batch=judge.settings.batch) is not None


def _seconds(judge: Judge, usages: list[tuple[int, Usage]], sample: Sample) -> float | None:
    """The slowest of what is known: the limit on requests, the limit on tokens, and the judge's latency."""
    settings = judge.settings
    if settings.batch:
        return None
    count = sum(calls for calls, _ in usages)
    bounds = []
    if settings.requests_per_minute:
        asks = sample.asks / sample.calls if sample.calls else 1
        bounds.append(60 * count * asks / settings.requests_per_minute)
    if settings.tokens_per_minute:
        charged = sum(calls * judge.provider.charge(usage) for calls, usage in usages)
        bounds.append(60 * charged / settings.tokens_per_minute)
    if sample.latency_ms:
        bounds.append(max(1, count / settings.concurrency) * sample.latency_ms / sample.calls / 1000)
    return max(bounds, default=None)
