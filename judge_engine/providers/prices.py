"""What a model costs and how much it can read."""

import time
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from judge_engine.providers.records import Usage
from judge_engine.providers.settings import JudgeSettings, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_BATCH_SHARE = 0.5
_WRITE_PREMIUM = 1.25
_REFRESH_S = 60


class Tier(NamedTuple):
    """Dollars per million tokens, or requests, for a call whose prompt has more than `above` tokens."""

    above: int
    input: float
    cache_read: float
    cache_write: float
    output: float
    reasoning: float
    request: float = 0.0


class Tariff:
    """A judge's configured price and context, or else the listed ones, which are looked up only when needed.

    genai-prices is slow to price a call, so its rates are read out, once a minute: some change by the hour.
    """

    def __init__(self, settings: JudgeSettings, url: str | None) -> None:
        self._settings = settings
        self._url = url
        self._tiers: dict[bool, list[Tier]] = {}
        self._expires = 0.0

    @property
    def context_tokens(self) -> int | None:
        return self._settings.context_tokens or (self._listing.context_window if self._listing else None)

    def cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        if time.monotonic() >= self._expires:
            self._tiers = {mode: self._read_tiers(batch=mode) for mode in (False, True)}
            self._expires = time.monotonic() + _REFRESH_S
        prompt = usage.input + usage.cache_read + usage.cache_write
        for tier in self._tiers[batch]:
            if prompt > tier.above:
                return (
                    usage.input * tier.input
                    + usage.cache_read * tier.cache_read
                    + usage.cache_write * tier.cache_write
                    + usage.output * tier.output
                    + usage.reasoning * (tier.reasoning - tier.output)
                    + tier.request
                ) / 1e6
        return None

    def _read_tiers(self, *, batch: bool) -> list[Tier]:
        """Longest prompts first; none if the price is unknown."""
        if price := self._settings.price:
            return [_configured(price, _BATCH_SHARE if batch else 1.0)]
        if self._listing is None:
            return []
        # Body fields such as service_tier select another price.
        context = {name: value for name, value in self._settings.extra_body.items() if isinstance(value, str)}
        context |= {"processing": "batch"} if batch else {}
        return _listed(self._listing.get_prices(datetime.now(UTC), context))

    @cached_property
    def _listing(self) -> "ModelInfo | None":
        if self._url is None:
            return None
        from genai_prices.data_snapshot import get_snapshot

        snapshot = get_snapshot()
        try:
            sellers = [snapshot.find_provider(None, None, self._url)]
        except LookupError:
            # An unlisted host that serves a vendor's model is taken for a gateway to that vendor.
            cloud = {"azure": ["azure"], "bedrock": ["aws"], "vertex": ["google"]}.get(
                self._settings.provider
            )
            sellers = [snapshot.find_provider(None, name, None) for name in cloud or ("openai", "anthropic")]
        listings = (
            seller.find_model(self._settings.model, all_providers=snapshot.providers) for seller in sellers
        )
        return next(filter(None, listings), None)


def _configured(price: Price, share: float) -> Tier:
    """A class left out costs the most that either vendor would charge, so that a budget holds."""
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input * _WRITE_PREMIUM if price.cache_write is None else price.cache_write
    return Tier(-1, *(rate * share for rate in (price.input, read, write, price.output, price.output)))


def _listed(prices: "ModelPrice") -> list[Tier]:
    from genai_prices.types import TieredPrices

    if prices.input_mtok is None:
        return []

    def rate(name: str, above: int, otherwise: float) -> float:
        price = getattr(prices, name)
        if isinstance(price, TieredPrices):
            price = next((tier.price for tier in reversed(price.tiers) if above >= tier.start), price.base)
        return otherwise if price is None else float(price)

    def tier(above: int) -> Tier:
        prompt, output = rate("input_mtok", above, 0), rate("output_mtok", above, 0)
        read, write = rate("cache_read_mtok", above, prompt), rate("cache_write_mtok", above, prompt)
        reasoning, request = rate("output_reasoning_mtok", above, output), rate("requests_kcount", above, 0)
        return Tier(above, prompt, read, write, output, reasoning, 1000 * request)

    tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    starts = {-1, *(step.start for price in tiered for step in price.tiers)}
    return [tier(above) for above in sorted(starts, reverse=True)]
