"""What to do about an error. One status can mean several things, so the body decides first."""

import re
from collections.abc import Mapping

from judge_engine.providers.headers import quota_in, retry_after_s
from judge_engine.providers.records import Action, ProviderError

_MAX_MESSAGE_CHARS = 1000

_MAX_READ_CHARS = 4000
_RETRY_DELAY = re.compile(r"(?:retryDelay\W+|Please retry in )(\d+(?:\.\d+)?)s")
_NO_SCHEMA = (
    r"response_format type is unavailable|(json_schema|response.format)\W[^.]{0,40}(not |un)supported"
    r"|not support response.format|output_config\.format: Extra inputs"
)

_BY_WORDS: list[tuple[str, Action, str]] = [
    (r"openrouter_in_flight_budget", "slow_down", "rate_limit"),
    (
        r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|billing_error"
        r"|You have reached your specified|credit balance is too low"
        r"|budget_exceeded|Budget has been exceeded|ExceededBudget"  # LiteLLM
        r"|spending cap|prepayment credits|(Requests|Tokens)\w*PerDay",  # Gemini
        "stop_judge",
        "billing",
    ),
    # Gemini words a limit for the minute as OpenAI words a lack of credit, and LiteLLM drops their codes.
    (r"RESOURCE_EXHAUSTED|retryDelay|ai\.google\.dev/gemini-api/docs/rate-limits", "slow_down", "rate_limit"),
    (r"exceeded your current quota", "stop_judge", "billing"),
    (
        r"context_length_exceeded|exceed_context_size_error|(prompt|input) is too long"
        r"|maximum (context|model) length|exceeds? (the )?(context (limit|window)|maximum number of tokens)"
        r"|exceeds the (max_model_len|context length)|longer than the context length"
        r"|ContextWindowExceededError",
        "fail_item",
        "overflow",
    ),
    (r"request[ _]too[ _]large", "fail_item", "too_large"),
    (r"cyber_policy", "fail_item", "policy"),
    (
        r"invalid_prompt|bio_policy|policy_violation|content_filter|flagged_input|requires moderation"
        r"|content management policy",
        "fail_item",
        "refused",
    ),
    # LiteLLM's name for any block. Without the vendor's code, it may be one that risks the account.
    (r"ContentPolicyViolationError", "fail_item", "policy"),
    # Anthropic gives these the status of a bad request, though no request of the account would pass.
    (
        r"organization_on_hold|inference_geo_required|key_creator_not_member"
        r"|cmek_(key_disabled|key_network_blocked|not_approved)",
        "stop_judge",
        "permission",
    ),
    (r"request_body_timeout", "retry", "timeout"),
    (r"API_KEY_INVALID|API key not valid", "stop_judge", "authentication"),
    (
        r"model_not_found|DeploymentNotFound|Invalid model name passed|model identifier is invalid"
        r"|with on-demand throughput",
        "stop_judge",
        "not_found",
    ),
    (_NO_SCHEMA, "stop_judge", "bad_request"),
    (r"(unsupported|unknown)_(parameter|value)|invalid_json_schema", "stop_judge", "bad_request"),
]

_BY_STATUS: dict[int, tuple[Action, str]] = {
    401: ("stop_judge", "authentication"),
    402: ("stop_judge", "billing"),
    403: ("stop_judge", "permission"),
    404: ("stop_judge", "not_found"),
    405: ("stop_judge", "not_found"),
    407: ("stop_judge", "authentication"),
    408: ("retry", "timeout"),
    409: ("retry", "server_error"),
    410: ("stop_judge", "not_found"),
    413: ("fail_item", "overflow"),
    429: ("slow_down", "rate_limit"),
    499: ("retry", "timeout"),
    503: ("slow_down", "overloaded"),
    529: ("slow_down", "overloaded"),
}

_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
    "validationException": 400,
    "throttlingException": 429,
    "serviceUnavailableException": 503,
}

_GATEWAY_GAVE_UP = (499, 502, 504, 524)
"""The model behind the gateway may have gone on working."""


def classify(status: int, body: object, headers: Mapping[str, str]) -> ProviderError:
    """The error for a response. `body` is its decoded JSON, or its text."""
    message, signals = _read(body)
    words = f"{signals} {message[:_MAX_READ_CHARS]}"
    action, kind = _decide(status, words)
    message = message[:_MAX_MESSAGE_CHARS]
    if kind == "bad_request" and re.search(_NO_SCHEMA, words, re.IGNORECASE):
        message += " (This model takes no schema. Remove `structured`.)"
    if (wait_s := retry_after_s(headers)) is None and (delay := _RETRY_DELAY.search(words)):
        wait_s = float(delay[1])
    if action == "retry" and headers.get("x-should-retry") == "false":
        action = "fail_item"
    return ProviderError(
        f"HTTP {status}: {message or 'no message'}",
        action=action,
        kind=kind,
        retry_after_s=wait_s,
        maybe_billed=status in _GATEWAY_GAVE_UP,
        quota=quota_in(headers),
    )


def status_of(error: object) -> int:
    """The status that an error stands for when it comes inside a 200, a stream or a batch."""
    told = error if isinstance(error, dict) else {}
    code = str(told.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return _STATUS_BY_TYPE.get(code) or _STATUS_BY_TYPE.get(str(told.get("type")), 500)


def _read(body: object) -> tuple[str, str]:
    """The provider's message, and the codes around it."""
    if isinstance(body, list) and body:  # As Gemini sends it.
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return str(error).strip(), ""
    # Only the names in the metadata: its values may quote the transcript.
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    codes = [*map(error.get, ("type", "code", "status", "details")), metadata.get("limit_source"), *metadata]
    if isinstance(upstream := error.get("provider_specific_fields"), dict):
        codes.append(upstream.get("code"))
    return str(error.get("message") or error), " ".join(map(str, codes))


def _decide(status: int, words: str) -> tuple[Action, str]:
    for pattern, action, kind in _BY_WORDS:
        if re.search(pattern, words, re.IGNORECASE):
            return action, kind
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if status >= 500:
        return "retry", "server_error"
    # A redirect is not followed: text goes only to the host that the plan named.
    return ("fail_item", "bad_request") if status >= 400 else ("stop_judge", "redirect")
