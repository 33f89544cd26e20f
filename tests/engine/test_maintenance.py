import json
import time

import anyio
import pytest
from scripted import Scripted, asks, judge, run

from judge_engine import InputError, cache_stats, export_cache, import_cache, prune_cache
from judge_engine.engine.clock import Clock


@pytest.fixture
def filled(cache):
    second = Scripted(lambda name: {"model": "other", "text": "VERDICT: é\r\n"}, identity="y", price=None)
    anyio.run(run, cache, judge(Scripted()), asks(600))
    anyio.run(run, cache, judge(second), asks(5))
    return cache


def test_replies_move_whole_between_stores(filled, start_valkey, tmp_path):
    address, copy = start_valkey().address, tmp_path / "copy"
    assert (
        export_cache(filled, tmp_path / "a.jsonl.gz") == import_cache(address, tmp_path / "a.jsonl.gz") == 605
    )
    assert import_cache(address, tmp_path / "a.jsonl.gz") == 0
    assert export_cache(address, tmp_path / "b.jsonl") == import_cache(copy, tmp_path / "b.jsonl") == 605
    for cache, name in ((filled, "before"), (copy, "after")):
        export_cache(cache, tmp_path / name)
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    assert prune_cache(address, model="m") == 600
    assert cache_stats(address).replies == 5


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda lines: lines[:-1], "ends early"),
        (lambda lines: lines[:9] + lines[10:], "added or removed"),
        (lambda lines: [*lines[:599], b"\x80\x04K\x01.\n", *lines[600:]], "line 600"),
        (lambda lines: [lines[0].replace(b"1", b"2"), *lines[1:]], "format 2"),
        (lambda lines: [], "line 1"),
    ],
)
def test_a_damaged_export_changes_nothing(filled, tmp_path, damage, words):
    export_cache(filled, file := tmp_path / "export.jsonl")
    file.write_bytes(b"".join(damage(file.read_bytes().splitlines(keepends=True))))
    with pytest.raises(InputError, match=words):
        import_cache(tmp_path / "copy", file)
    assert not (tmp_path / "copy").exists()


def test_prune_deletes_only_what_was_selected(filled):
    for selection in ({}, {"everything": True, "model": "m"}, {"older_than_days": 0}):
        with pytest.raises(InputError):
            prune_cache(filled, **selection)
    other = next(group for group in cache_stats(filled).judges if group.model == "other")
    assert prune_cache(filled, older_than_days=1) == prune_cache(filled, judge=other.judge, model="m") == 0
    assert prune_cache(filled, everything=True, dry_run=True) == 605
    assert prune_cache(filled, judge=other.judge) == 5
    earlier = Clock(unix=lambda: time.time() - 2 * 86_400)
    anyio.run(lambda: run(filled, judge(Scripted()), asks(607), clock=earlier))
    assert (prune_cache(filled, older_than_days=1), cache_stats(filled).replies) == (7, 600)


def test_the_commands(filled, cli, tmp_path):
    copy, file = tmp_path / "copy", tmp_path / "export.jsonl.gz"
    assert "no cache" in cli("cache", "stats", copy, code=2).stderr
    cli("cache", "export", filled, file)
    assert "605" in cli("cache", "import", copy, file).stdout
    assert "Deleted 5" in cli("cache", "prune", copy, "--model", "other").stdout
    [group] = json.loads(cli("cache", "stats", copy, "--json").stdout)["judges"]
    assert (group["replies"], group["cost_usd"]) == (600, pytest.approx(600 * 180e-6))


def test_prune_selects_failures_and_keeps_those_that_were_mended(cache):
    stops = {"0": "cut_off", "1": "refused", "2": "provider_error", "3": "provider_error"}

    def script(name):
        return (
            {"stop": stops[name]} if name in stops and provider.sent.count("3") * (name == "3") < 2 else None
        )

    anyio.run(run, cache, judge(provider := Scripted(script)), asks(6))
    with pytest.raises(InputError, match="Did you mean 'cut_off'"):
        prune_cache(cache, failure="cutoff")
    assert [prune_cache(cache, failure=kind) for kind in ("refused", "any", "any")] == [1, 1 + 3, 0]
    anyio.run(run, cache, judge(again := Scripted()), asks(6))
    assert sorted(again.sent) == ["0", "1", "2"]
