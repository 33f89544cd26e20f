"""What calls would cost, learned from the replies that are already stored."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from judge_engine.engine.calls import Call, Estimate, Judge
from judge_engine.engine.clock import Clock
from judge_engine.engine.journal import Journal
from judge_engine.engine.prefixes import Prefixes
from judge_engine.engine.replies import Replies
from judge_engine.engine.state import CallState, call_id, input_tokens
from judge_engine.engine.store import insistently
from judge_engine.engine.window import MOST_IN_FLIGHT
from judge_engine.providers.records import Reply, Usage

_PLAIN_REPLY_TOKENS = 600
_THINKING_REPLY_TOKENS = 4000
_USUAL_IN_FLIGHT = 64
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

    def add(self, state: CallState, output: int = 0) -> None:
        """`output` takes the place of the tokens that the call used."""
        if state.last is not None and (tokens := input_tokens(state.usage)):
            self.calls += 1
            self.asks += state.asks
            self.size += state.call.size
            self.input += tokens
            self.output += output or state.usage.output
            self.latency_ms += state.last.latency_ms * state.asks


@dataclass(slots=True)
class _Band:
    """Calls of about one size. Prices rise with a request's length, so each band is priced at its mean."""

    calls: int = 0
    size: int = 0
    tokens: int = 0
    read: int = 0
    written: int = 0
    cut_off: int = 0
    cut_off_output: int = 0
    """The tokens that those calls are likely to use under a higher cap."""


def size_band(size: int) -> int:
    """`size` rounded up to seven binary digits, which adds less than 2%."""
    shift = max(0, size.bit_length() - 7)
    return -(-size >> shift) << shift


def estimate(
    judge: Judge, calls: Iterable[Call], replies: Replies, journal: Journal, earlier: Sample, clock: Clock
) -> Estimate:
    """`earlier` stands in when none of these calls has a stored reply, and starts as the first that do."""
    insistently(journal.refresh)
    source, prefixes = iter(calls), Prefixes(judge, clock)
    sample, seen, first, has_verdict = Sample(), set[int](), list[tuple[int, int, Reply]](), False
    unsent, asked_again = defaultdict[int, _Band](_Band), Counter[str]()
    total = waiting = truncated = 0
    while chunk := replies.next_states(source):
        total += len(chunk)
        states = []
        for state in chunk:
            if (short := hash(state.key)) not in seen:
                seen.add(short)
                states.append(state)
        insistently(replies.replay, states)
        if len(first) < KEPT_USAGES:
            first += [(state.call.size, state.cap, state.last.reply) for state in states if state.last]
        for state in states:
            if state.done:
                sample.add(state)
                has_verdict = has_verdict or state.verdict is not None
                truncated += state.failure == "truncated_input"
        states = [state for state in states if not state.done]
        prefixes.mark(states)
        for state in states:
            if journal.pending and call_id(state.key) in journal.pending:
                waiting += 1
            else:
                _count(judge, state, unsent, prefixes)
                if state.cut_at:
                    sample.add(state, _uncut_tokens(judge, state))
                if state.failure:
                    asked_again[state.failure] += 1

    if not earlier.calls:
        for total_name in Sample.__slots__:
            setattr(earlier, total_name, getattr(sample, total_name))
    sample = sample if sample.calls else earlier
    thinks = getattr(judge.provider, "thinks", bool(judge.settings.reasoning_effort))
    usages = [(band.calls, _mean_usage(judge, band, sample, thinks)) for band in unsent.values()]
    if_thinking = [(band.calls, _mean_usage(judge, band, sample, True)) for band in unsent.values()]
    may_think = thinks is None and if_thinking != usages
    count = sum(calls for calls, _ in usages)
    return Estimate(
        calls=count,
        cached=total - count - waiting,
        waiting=waiting,
        model=next((reply.model for *_, reply in first if reply.model), ""),
        has_verdict=has_verdict,
        usages=tuple((size, cap, reply.usage) for size, cap, reply in first),
        input_tokens=sum(calls * input_tokens(usage) for calls, usage in usages),
        output_tokens=sum(calls * usage.output for calls, usage in usages),
        cost_usd=_price(judge, usages),
        thinking_usd=_price(judge, if_thinking) if may_think else None,
        seconds=_seconds(judge, usages, sample) if count else 0.0,
        size=sum(band.size for band in unsent.values()),
        asked_again=dict(asked_again),
        truncated=truncated,
    )


def _uncut_tokens(judge: Judge, state: CallState) -> int:
    return min(judge.highest_cap, max(2 * state.cut_at, _THINKING_REPLY_TOKENS))


def _count(judge: Judge, state: CallState, bands: dict[int, _Band], prefixes: Prefixes) -> None:
    size = state.call.size
    band = bands[size_band(size)]
    band.calls += 1
    band.size += size
    band.tokens += state.call.tokens
    if state.cut_at:
        band.cut_off += 1
        band.cut_off_output += _uncut_tokens(judge, state)
    if state.shared:
        digest, _, tokens = state.shared
        if prefixes.is_warm(digest):
            band.read += tokens
        else:
            band.written += tokens
        prefixes.touch(digest)


def _mean_usage(judge: Judge, band: _Band, sample: Sample, thinks: bool | None) -> Usage:
    if sample.calls:
        tokens = band.size * sample.input / max(1, sample.size)
        output = round(sample.output / sample.calls)
    else:
        tokens, cap = band.tokens, judge.highest_cap
        output = max(min(cap, _PLAIN_REPLY_TOKENS), min(cap // 2, _THINKING_REPLY_TOKENS) if thinks else 0)
    output = round((output * (band.calls - band.cut_off) + band.cut_off_output) / band.calls)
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
        charged = sum(calls * judge.charge(usage, _likely_cap(judge, usage)) for calls, usage in usages)
        bounds.append(60 * charged / settings.tokens_per_minute)
    if sample.latency_ms:
        in_flight = settings.concurrency or (MOST_IN_FLIGHT if bounds else _USUAL_IN_FLIGHT)
        bounds.append(max(1, count / in_flight) * sample.latency_ms / sample.calls / 1000)
    return max(bounds, default=None)


def _likely_cap(judge: Judge, usage: Usage) -> int:
    return judge.highest_cap if usage.output > 2 * _PLAIN_REPLY_TOKENS else judge.provider.max_output_tokens
