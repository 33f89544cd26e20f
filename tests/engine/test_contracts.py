"""What the engine relies on in a store, a ledger and a limiter, for both implementations of each."""

from contextlib import ExitStack, closing

import pytest

from judge_engine.engine.backends import open_store
from judge_engine.engine.clock import SYSTEM_CLOCK
from judge_engine.engine.ledger import LocalLedger
from judge_engine.engine.limiter import BURST_S
from judge_engine.engine.store import this_process

NOTHING = [0.0] * 3


@pytest.fixture
def connect(either_cache):
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(open_store(either_cache)))


def test_tables_keep_bytes_exactly_and_apart(connect):
    values = {f"key{number}": b"\r\n\xff" * (20_000 if number == 7 else 1) for number in range(1200)}
    connect().replies.put_many(values)
    store = connect()
    assert store.replies.get_many([*values, "absent"]) == values
    assert (sorted(store.replies.keys()), list(store.batches.keys())) == (sorted(values), [])
    store.replies.put_many({"key1": b"new"})
    store.replies.delete_many(["key0", "absent"])
    assert store.replies.get_many(["key0", "key1"]) == {"key1": b"new"}
    store.replies.put_many({})
    store.replies.delete_many([])
    assert store.replies.get_many([]) == {}


def test_a_claim_has_one_holder_until_released_or_closed(connect):
    first, second = connect(), connect()
    assert first.claim(["a", "b"]) == first.claim(["a", "b"]) == ["a", "b"]
    assert first.claim([]) == []
    second.release(["a"])
    assert second.claim(["a", "b", "c"]) == ["c"]
    assert (second.holders(["a", "c"]), second.holders(["c"])) == ({this_process()}, set())
    first.release(["a"])
    assert second.claim(["a", "b"]) == ["a"]
    first.close()
    assert second.claim(["b"]) == ["b"]


def test_a_ledger_posts_within_its_limit_and_remembers(connect, either_cache, tmp_path):
    def reopen():
        if isinstance(either_cache, str):
            return connect().ledger("run")
        with closing(LocalLedger(tmp_path / "ledger")) as unlocked:
            return unlocked

    ledger = reopen()
    if isinstance(either_cache, str):
        ledger.open({})
    assert (ledger.total(), ledger.balance("a")) == (0, None)
    assert ledger.post({"a": 0.5, "b": 0.25}, 1.0) == ledger.post({"a": 0.5}, 1.0) == 0.75
    assert ledger.post({"b": 0.625}, 1.0) is None
    assert ledger.post({"a": 0.25, "b": 0.75}, 1.0) == 1
    assert ledger.post({"c": 1e-9}) == 1 + 1e-9
    assert not ledger.rivals("a", busy=True)
    assert (reopen().total(), reopen().balance("b")) == (1 + 1e-9, 0.75)


def test_a_limiter_lets_a_large_cost_through_and_then_waits_it_off(connect):
    limiter = connect().limiter("quota", SYSTEM_CLOCK)
    assert limiter.take([0, 100, 0], NOTHING) == 0
    assert limiter.take([0, 0.1, 0], NOTHING) == pytest.approx(100.1 - BURST_S, abs=2)
    assert limiter.take([0.1, 0, 0], NOTHING) == 0
    assert limiter.take([0, 0.1, 0], [0, -60, 0]) == pytest.approx(40.1 - BURST_S, abs=2)
    assert limiter.take([0, 50, 0], [0, -1000, 0]) == 0
    assert limiter.take([0, 50, 0], NOTHING) == pytest.approx(50, abs=2)


def test_a_pause_holds_everything_and_is_never_shortened(connect):
    limiter = connect().limiter("quota", SYSTEM_CLOCK)
    limiter.pause(30)
    limiter.pause(1)
    assert limiter.take(NOTHING, NOTHING) == pytest.approx(30, abs=2)
