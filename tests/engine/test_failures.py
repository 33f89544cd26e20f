from collections import Counter

import pytest
from scripted import Scripted, asks, error, judge, now, run

from judge_engine.engine.engine import Engine
from judge_engine.providers.records import Usage

pytestmark = pytest.mark.anyio


def always(*arguments, **options):
    def script(name):
        raise error(*arguments, **options)

    return script


@pytest.mark.parametrize("fault", [("retry", "server_error"), ("slow_down", "overloaded")])
async def test_a_failing_call_gets_exactly_its_attempts(cache, fault):
    provider = Scripted(always(*fault))
    result = await run(cache, judge(provider), asks(3))
    assert Counter(provider.sent) == dict.fromkeys("012", 10)
    assert result.failures == dict.fromkeys("012", fault[1])


async def test_retry_after_is_respected(cache):
    times = []

    def script(name):
        times.append(now())
        if len(times) == 1:
            raise error(retry_after_s=0.15)

    assert (await run(cache, judge(Scripted(script)), asks(1))).failures == {}
    assert times[1] - times[0] >= 0.15


async def test_no_credit_stops_that_judge_at_once_in_the_providers_words(cache):
    broke, other = Scripted(always("stop_judge", "billing")), Scripted(identity="y")
    result = await run(cache, [judge(broke, "broke"), judge(other, "other")], asks(200))
    assert (len(broke.sent), len(other.sent)) == (1, 200)
    [halt] = result.halts
    assert (halt.judge.name, halt.kind, halt.message) == ("broke", "stopped", "the provider says billing")


async def test_an_overflow_fails_once_and_alone(cache):
    def script(name):
        if name == "42":
            raise error("fail_item", "overflow")

    provider = Scripted(script)
    result = await run(cache, judge(provider), asks(100))
    assert (len(provider.sent), len(result.outcomes), result.failures) == (100, 100, {"42": "overflow"})
    assert all(outcome.final for *_, outcome in result.outcomes)


async def test_a_resume_is_not_stopped_by_the_calls_that_failed_before(cache):
    def script(name):
        if int(name) % 5 == 4:
            raise error("fail_item", "overflow")

    for _ in range(2):
        result = await run(cache, judge(Scripted(script)), asks(600))
        assert (len(result.failures), result.halts) == (120, [])


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (lambda name: {"text": "", "stop": "cut_off"}, "`max_output_tokens`"),
        (lambda name: {"text": "I like them both"}, "`model`"),
        (always("fail_item", "bad_request"), "says bad_request"),
        (always("fail_item", "policy"), "blocked 5 requests"),
        (always("slow_down", "rate_limit", retry_after_s=7200), "120 minutes"),
    ],
)
async def test_a_useless_judge_is_stopped_within_a_fiftieth_of_its_plan(cache, script, words):
    provider = Scripted(script, latency=0.01)
    result = await run(cache, judge(provider, concurrency=128), asks(10_000))
    assert len(provider.sent) <= 200
    assert words in result.halts[0].message


async def test_a_small_study_reports_poor_replies_as_they_are(cache):
    result = await run(cache, judge(Scripted(lambda name: {"text": "?"}), concurrency=4), asks(60))
    assert (Counter(result.failures.values()), result.halts) == ({"unreadable": 60}, [])


async def test_another_answering_model_stops_the_judge_and_gives_no_verdicts(cache):
    provider = Scripted(lambda name: {"model": "old" if int(name) < 100 else "new"})
    for _ in range(2):
        result = await run(cache, judge(provider, concurrency=8), asks(1000))
        assert "from old to new" in result.halts[0].message
        assert sum(verdict is not None for verdict in result.verdicts.values()) == 100
        assert set(result.failures.values()) == {"model_changed"}
    assert len(provider.sent) <= 116


async def test_the_model_is_checked_against_stored_replies_that_come_late_in_the_plan(cache):
    await run(cache, judge(Scripted(lambda name: {"model": "old"})), asks(1000)[500:])
    main, outcomes = judge(Scripted(), concurrency=8), []
    with Engine(cache) as planning:
        estimate = planning.estimate(main, asks(1000))
    with Engine(cache) as engine:
        [halt] = await engine.run([(main, asks(1000), estimate)], lambda *ended: outcomes.append(ended[2]))
    assert "from old to m" in halt.message
    assert [outcome.model for outcome in outcomes if outcome.verdict] == ["old"] * 500


async def test_listed_snapshots_count_as_one_judge_and_no_other_does(cache):
    provider = Scripted(lambda name: {"model": "c" if name == "90" else "ab"[int(name) % 2]})
    stopped = await run(cache, judge(provider), asks(80))
    assert 'accepted_models = ["a", "b"]' in stopped.halts[0].message
    listing = judge(provider, accepted_models=("a", "b"))
    result = await run(cache, listing, asks(80))
    assert (result.halts, result.failures, len(provider.sent)) == ([], {}, 80)
    result = await run(cache, listing, asks(500))
    assert (result.failures, "c answered" in result.halts[0].message) == ({"90": "model_changed"}, True)


async def test_an_error_inside_a_billed_reply_is_asked_again_by_a_resume(cache):
    broken = Scripted(lambda name: {"stop": "provider_error"} if name == "1" else None)
    finals = []
    for _ in range(2):
        result = await run(cache, judge(broken), asks(3))
        assert result.failures == {"1": "provider_error"}
        finals.append(all(outcome.final for *_, outcome in result.outcomes))
    assert (broken.sent.count("1"), finals) == (6, [False, True])
    with Engine(cache) as engine:
        assert engine.estimate(judge(broken), asks(3)).asked_again == {"provider_error": 1}
    mended = Scripted()
    for _ in range(2):
        assert (await run(cache, judge(mended), asks(3))).failures == {}
    assert mended.sent == ["1"]


@pytest.mark.parametrize("source", ["context_tokens", "served_context"])
async def test_a_truncated_prompt_is_asked_again_only_once_the_context_has_grown(cache, source):
    sent = []
    for context in (2048, 2048, 1024, 4096, 4096, 16_384, 2048):
        truncated = {"stop": "truncated_input", "usage": Usage(context // 2, output=20)}
        provider = Scripted({"0": truncated if context < 9000 else None}.get)
        setattr(provider, source, context)
        result = await run(cache, judge(provider), asks(1))
        sent.append(len(provider.sent))
    assert (sent, result.verdicts) == ([1, 0, 0, 1, 0, 1, 0], {"0": "0"})
