"""How real servers fail, each in its own words and shape, and which requests the vendors turn down."""

import re
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
FaultName = Literal[
    "server-error",
    "bare-429",
    "litellm-no-credit",
    "litellm-budget",
    "litellm-policy",
    "litellm-unknown-model",
    "gemini-minute",
    "gemini-day",
    "gemini-spending-cap",
    "groq-minute",
    "vllm-overflow",
    "ollama-overflow",
    "no-schema",
]


class Fault(NamedTuple):
    status: int
    body: str | Json | list[Json]
    """Text is put in the API's own error envelope."""
    headers: dict[str, str] = {}  # noqa: RUF012 (it is never changed)


def _litellm(status: int, kind: str, message: str) -> Fault:
    return Fault(status, {"error": {"message": message, "type": kind, "param": None, "code": str(status)}})


def _gemini(message: str, quota: str | None = None) -> Fault:
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"},
    ]
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED"}
    return Fault(429, [{"error": error | ({"details": details} if quota else {})}])


_OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_GROQ_LIMITS = {
    "retry-after": "2",
    "x-ratelimit-limit-requests": "14400",
    "x-ratelimit-remaining-requests": "14370",
    "x-ratelimit-reset-requests": "2m59.56s",
    "x-ratelimit-limit-tokens": "18000",
}

FAULTS: dict[FaultName, Fault] = {
    "server-error": Fault(500, "The server had an error."),
    "bare-429": Fault(429, "This team has used its allowance."),
    "litellm-no-credit": _litellm(429, "throttling_error", f"litellm.RateLimitError: {_OVER_QUOTA}"),
    "litellm-budget": _litellm(422, "budget_exceeded", "Budget has been exceeded! Max budget: 10.0"),
    "litellm-policy": _litellm(400, "invalid_request_error", "litellm.ContentPolicyViolationError: flagged"),
    "litellm-unknown-model": _litellm(400, "invalid_request_error", "Invalid model name passed in model=m."),
    "gemini-minute": _gemini(_OVER_QUOTA, "GenerateRequestsPerMinutePerProjectPerModel"),
    "gemini-day": _gemini(_OVER_QUOTA, "GenerateRequestsPerDayPerProjectPerModel"),
    "gemini-spending-cap": _gemini("Your project has exceeded its monthly spending cap."),
    "groq-minute": Fault(429, "Rate limit reached on tokens per minute (TPM).", _GROQ_LIMITS),
    "vllm-overflow": Fault(400, "The engine prompt length 9000 exceeds the max_model_len 8192."),
    "ollama-overflow": Fault(500, "the prompt is longer than the context length currently available"),
    "no-schema": Fault(400, "This response_format type is unavailable now"),
}

_OLDER_CLAUDE = re.compile(r"claude-(3|[a-z]+-4(?!-[7-9]\b))")


def rejection(path: str, api_version: str | None, body: Json) -> Fault | None:
    """The vendor's answer to a request that its API does not allow. `api_version` is Anthropic's header."""
    version = body.get("anthropic_version", api_version)
    if "/invoke" in path and _OLDER_CLAUDE.search(body["model"]) and version != "bedrock-2023-05-31":
        return Fault(400, f"Invalid API version: {version}")
    if version == "2026-10-21" and (sampling := body.keys() & {"temperature", "top_p", "top_k"}):
        return Fault(400, f"{min(sampling)}: Extra inputs are not permitted")
    if re.search(r"/openai/v1/(.*deployments/|.*api-version=\d)", path):
        return Fault(404, "Resource not found")
    return None
