import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from judge_engine.providers.records import Usage


@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_every_listed_price_agrees_with_genai_prices(judge, vendor):
    seller, compared = get_snapshot().find_provider(None, vendor, None), 0
    for model in filter(lambda model: seller.find_model(model.id), seller.models):
        provider = judge(provider=vendor, model=model.id)
        for prompt in (1000, 100_000, 100_001, 200_001, 272_000, 272_001):
            for batch in (False, True):
                cost = provider.cost(Usage(prompt - 500, 300, 200, 70, 20), batch=batch)
                if cost is None:
                    continue
                tokens = genai_prices.Usage(
                    input_tokens=prompt, cache_read_tokens=300, cache_write_tokens=200, output_tokens=70
                )
                context = {"processing": "batch"} if batch else None
                listed = genai_prices.calc_price(tokens, model.id, provider_id=vendor, price_context=context)
                assert cost == pytest.approx(float(listed.total_price)), (model.id, prompt, batch)
                compared += 1
    assert compared > 200


def test_every_listed_write_premium_is_avoided(judge):
    seller = get_snapshot().find_provider(None, "openai", None)
    providers = {model.id: judge(model=model.id) for model in seller.models}
    premium = [
        name
        for name, provider in providers.items()
        if (provider.cost(Usage(cache_write=1)) or 0) > (provider.cost(Usage(input=1)) or 0)
    ]
    assert len(premium) > 5
    assert [name for name in premium if not providers[name].caches_prefix(10_000)] == []


def test_an_unknown_model_has_no_price_and_no_context(judge):
    provider = judge(model="not-listed")
    assert (provider.cost(Usage(1, output=1)), provider.context_tokens) == (None, None)


def test_a_gateway_is_priced_as_the_vendor(judge):
    direct = judge(provider="anthropic", model="claude-haiku-4-5")
    gateway = judge(base_url="http://127.0.0.1/v1", model="claude-haiku-4-5")
    assert gateway.cost(Usage(10**6)) == direct.cost(Usage(10**6)) > 0
    assert gateway.context_tokens == direct.context_tokens == 200_000


def test_gpt_5_sets_its_longest_reply_aside_whatever_the_cap(judge):
    assert judge(model="gpt-5", max_output_tokens=1000).context_tokens == 272_000 + 1000
    assert judge(model="gpt-5", max_output_tokens=128_000).context_tokens == 400_000
    assert judge(model="gpt-5", context_tokens=400_000).context_tokens == 400_000
    assert judge(model="gpt-4o").context_tokens == 128_000


def test_a_service_tier_selects_its_price(judge):
    priority = judge(model="gpt-5.6", extra_body={"service_tier": "priority"})
    assert priority.cost(Usage(1000)) == 2 * judge(model="gpt-5.6").cost(Usage(1000))


def test_a_configured_price_errs_high_and_halves_in_a_batch(judge):
    provider = judge(model="gpt-5.6", price={"input": 2, "output": 10})
    usage = Usage(*[10**6] * 5)
    assert (provider.cost(usage), provider.cost(usage, batch=True)) == (2 + 2 + 2.5 + 10, 8.25)


VERTEX = {"provider": "vertex", "project": "p"}


@pytest.mark.parametrize(
    ("model", "usual", "regional", "factor"),
    [
        ("claude-opus-5", {"provider": "anthropic"}, {"extra_body": {"inference_geo": "us"}}, 1.1),
        ("claude-haiku-4-5", VERTEX | {"region": "global"}, {"region": "europe-west1"}, 1.1),
        ("claude-sonnet-4@20250514", VERTEX | {"region": "global"}, {"region": "europe-west1"}, 1),
        ("gpt-5.6", {}, {"base_url": "https://eu.api.openai.com/v1"}, 1.1),
        ("gpt-4o", {}, {"base_url": "https://eu.api.openai.com/v1"}, 1),
    ],
)
def test_recent_models_cost_more_in_one_region(judge, model, usual, regional, factor):
    usage = Usage(1000, 1000, 1000, 1000)
    costs = [judge(model=model, **settings).cost(usage) for settings in (usual, usual | regional)]
    assert costs[1] == pytest.approx(factor * costs[0])
