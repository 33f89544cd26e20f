"""`bodies.jsonl` was written by release 0.1.0."""

from itertools import product
from pathlib import Path

import pytest

from judge_engine.providers.apis.base import encode
from judge_engine.providers.records import Request

SCHEMA = {"type": "object", "properties": {"n": {"type": "number"}}}
SCHEMA |= {"required": ["n"], "additionalProperties": False}
JUDGES = [
    {"model": "local", "base_url": "http://127.0.0.1:1/v1", "temperature": 0.5},
    {"model": "gpt-5.6", "reasoning_effort": "low"},
    {"model": "gpt-5.6", "reasoning_effort": "low", "api": "responses"},
    {"provider": "anthropic", "model": "claude-opus-5", "reasoning_effort": "low"},
    {"model": "e", "api": "embeddings"},
]
REQUESTS = [Request("Hé"), Request("One. Two.", system="Be fair.", schema=SCHEMA, shared_chars=4)]
PINS = (Path(__file__).parent / "bodies.jsonl").read_bytes().splitlines()


@pytest.mark.parametrize(("case", "pin"), list(zip(product(JUDGES, REQUESTS), PINS, strict=True)))
def test_a_body_keeps_its_bytes(judge, case, pin):
    settings, request = case
    assert encode(judge(**settings, max_output_tokens=4096).api.body(request)) == pin
