"""What a model costs and how much it can read."""

import re
import time
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from judge_engine.config.judge import JudgeSettings, Price
from judge_engine.providers.counting import prompt_tokens
from judge_engine.providers.names import claude_version, gpt_version
from judge_engine.providers.records import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_BATCH_SHARE = 0.5
_WRITE_PREMIUM = 1.25
_REGIONAL_PREMIUM = 1.1
_OPENAI_REGION = re.compile(r"https://\w+\.api\.openai\.com/")
_REFRESH_S = 60
_GPT_LONGEST_REPLY = 128_000
_CLOUD_SELLERS = {"azure": ["azure"], "bedrock": ["aws"], "vertex": ["google"]}


class Rates(NamedTuple):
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
        self._rates: dict[tuple[bool, str | None, str | None], list[Rates]] = {}
        self._expires = 0.0

    @property
    def context_tokens(self) -> int | None:
        settings = self._settings
        if settings.context_tokens or not (self._listing and (window := self._listing.context_window)):
            return settings.context_tokens
        # From GPT-5 the longest reply is set aside, whatever the cap: 400,000 leaves 272,000 to read.
        if re.match(r"gpt-[5-9]", self._listing.id) and window >= 400_000:
            return window - max(0, _GPT_LONGEST_REPLY - settings.reply_room)
        return window

    def cost(
        self, usage: Usage, *, batch: bool = False, service_tier: str | None = None, region: str | None = None
    ) -> float | None:
        """The tier and the region are those that served the call, which an account's settings may choose."""
        if time.monotonic() >= self._expires:
            self._rates, self._expires = {}, time.monotonic() + _REFRESH_S
        if (mode := (batch, service_tier, region)) not in self._rates:
            self._rates[mode] = self._read_rates(*mode)
        prompt = prompt_tokens(usage)
        for rates in self._rates[mode]:
            if prompt > rates.above:
                return (
                    usage.input * rates.input
                    + usage.cache_read * rates.cache_read
                    + usage.cache_write * rates.cache_write
                    + usage.output * rates.output
                    + usage.reasoning * (rates.reasoning - rates.output)
                    + rates.request
                ) / 1e6
        return None

    def _read_rates(self, batch: bool, service_tier: str | None, region: str | None) -> list[Rates]:
        """Longest prompts first; none if the price is unknown."""
        if price := self._settings.price:
            return [_configured(price, _BATCH_SHARE if batch else 1.0)]
        if self._listing is None:
            return []
        # Body fields such as service_tier and speed select another price.
        context = {name: value for name, value in self._settings.extra_body.items() if isinstance(value, str)}
        if service_tier:
            context["service_tier"] = service_tier
        if batch:
            context["processing"] = "batch"
        premium = _REGIONAL_PREMIUM if self._is_regional(region or context.get("inference_geo")) else 1.0
        listed = _listed(self._listing.get_prices(datetime.now(UTC), context))
        return [Rates(above, *(premium * rate for rate in rates)) for above, *rates in listed]

    def _is_regional(self, region: str | None) -> bool:
        """genai-prices lists global rates, except on Bedrock, where the model's name tells the region."""
        model = self._settings.model
        if self._settings.provider == "vertex":
            return self._settings.region != "global" and claude_version(model) >= (4, 5)
        if _OPENAI_REGION.match(self._url or ""):
            return gpt_version(model) >= (5, 4)
        return region == "us" and self._settings.provider != "bedrock" and claude_version(model) >= (4, 6)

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
            names = _CLOUD_SELLERS.get(self._settings.provider, ["openai", "anthropic"])
            sellers = [snapshot.find_provider(None, name, None) for name in names]
        listings = (
            seller.find_model(self._settings.model, all_providers=snapshot.providers) for seller in sellers
        )
        return next(filter(None, listings), None)


def _configured(price: Price, share: float) -> Rates:
    """A class left out costs the most that either vendor would charge, so that a budget holds."""
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input * _WRITE_PREMIUM if price.cache_write is None else price.cache_write
    return Rates(-1, *(rate * share for rate in (price.input, read, write, price.output, price.output)))


def _listed(prices: "ModelPrice") -> list[Rates]:
    from genai_prices.types import TieredPrices

    if prices.input_mtok is None:
        return []

    def rate(name: str, above: int, otherwise: float) -> float:
        price = getattr(prices, name)
        if isinstance(price, TieredPrices):
            price = next((tier.price for tier in reversed(price.tiers) if above >= tier.start), price.base)
        return otherwise if price is None else float(price)

    def rates(above: int) -> Rates:
        prompt, output = rate("input_mtok", above, 0), rate("output_mtok", above, 0)
        read, write = rate("cache_read_mtok", above, prompt), rate("cache_write_mtok", above, prompt)
        reasoning, request = rate("output_reasoning_mtok", above, output), rate("requests_kcount", above, 0)
        return Rates(above, prompt, read, write, output, reasoning, 1000 * request)

    tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    starts = {-1, *(step.start for price in tiered for step in price.tiers)}
    return [rates(above) for above in sorted(starts, reverse=True)]
