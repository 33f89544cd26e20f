"""What a response's headers say of limits and waits. Either vendor's names are read from any server."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache

from judge_engine.providers.records import Quota

_LIMITS = (
    "x-ratelimit-limit-requests",
    "anthropic-ratelimit-requests-limit",
    "x-ratelimit-limit-tokens",
    "x-ratelimit-limit-project-tokens",
    "anthropic-ratelimit-input-tokens-limit",
    "anthropic-ratelimit-tokens-limit",
    "anthropic-ratelimit-output-tokens-limit",
)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|h|m|s)")
_UNIT_S = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DAY_S = 24 * 3600


def quota_in(headers: Mapping[str, str]) -> Quota | None:
    requests, *others = map(headers.get, _LIMITS)
    return _quota(None if requests and _is_daily(headers) else requests, *others)


def _is_daily(headers: Mapping[str, str]) -> bool:
    """Whether the limit on requests takes a day to refill, as Groq's does under the name of OpenAI's."""
    if "x-groq-region" in headers:
        return True
    limit = _number(headers.get("x-ratelimit-limit-requests")) or 0.0
    used = limit - (_number(headers.get("x-ratelimit-remaining-requests")) or 0.0)
    parts = _DURATION.findall(headers.get("x-ratelimit-reset-requests", ""))
    reset_s = sum(float(amount) * _UNIT_S[unit] for amount, unit in parts)
    return used > 0 and math.isclose(reset_s * limit / used, _DAY_S, rel_tol=0.1)


@lru_cache(maxsize=64)
def _quota(*values: str | None) -> Quota | None:
    requests, anthropic_requests, tokens, project, prompt, total, output = map(_number, values)
    tokens = min(filter(None, (tokens, project, prompt or total)), default=None)
    quota = Quota(requests or anthropic_requests or None, tokens, output or None)
    return quota if quota != Quota() else None


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, seconds_each in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (amount := _number(headers.get(name))) is not None:
            return amount * seconds_each
    date = parsedate_tz(headers.get("retry-after"))
    return max(0.0, mktime_tz(date) - time.time()) if date else None


def _number(header: str | None) -> float | None:
    """A header's value, if it is a finite number that is not negative."""
    try:
        return value if header and 0 <= (value := float(header)) < math.inf else None
    except ValueError:
        return None
