import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import msgspec
import pytest
from anthropic import AnthropicBedrock
from anthropic.types import Message, RawMessageStreamEvent
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse
from openai.types import Batch, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from judge_engine.simulation import service
from judge_engine.simulation.server import serving

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def chat(http):
    def post(url, text="SCORE: 1", **fields):
        body = {"model": "m", "messages": [{"role": "user", "content": text}], **fields}
        return http.post(f"{url}/chat/completions", json=body)

    return post


@pytest.mark.parametrize(
    ("path", "body", "shape"),
    [
        ("chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}, ChatCompletion),
        ("responses", {"input": "Hi"}, Response),
        ("embeddings", {"input": "Hi"}, CreateEmbeddingResponse),
        ("messages", {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 99}, Message),
    ],
)
def test_responses_are_valid_to_the_sdks(http, path, body, shape):
    with serving() as server:
        assert shape.model_validate(
            http.post(f"{server.url}/{path}", json={"model": "m", **body}).json()
        ).usage
        assert http.post(f"{server.url}/{path}", content=b"{").status_code == 400


@pytest.mark.parametrize(
    ("path", "body", "shape"),
    [
        (
            "chat/completions",
            {"messages": HI, "stream_options": {"include_usage": True}},
            ChatCompletionChunk,
        ),
        ("responses", {"input": "Hi"}, ResponseStreamEvent),
        ("messages", {"messages": HI, "max_tokens": 99}, RawMessageStreamEvent),
    ],
)
def test_streamed_events_are_valid_to_the_sdks(http, path, body, shape):
    with serving() as server:
        lines = http.post(f"{server.url}/{path}", json={"model": "m", "stream": True, **body}).text.split(
            "\n"
        )
    events = [line.removeprefix("data: ") for line in lines if line.startswith("data: {")]
    assert len(list(map(TypeAdapter(shape).validate_json, events))) > 5


def test_anthropics_sdk_reads_the_simulated_bedrocks_stream():
    pytest.importorskip("botocore")
    with serving(reply=lambda _: "SCORE: 7") as server:
        client = AnthropicBedrock(base_url=server.url, api_key="dummy", aws_region="us-east-1")
        with client, client.messages.stream(model="m", messages=HI, max_tokens=99) as stream:
            assert stream.get_final_text() == "SCORE: 7"


@pytest.mark.parametrize(
    ("path", "fields", "status"),
    [
        ("messages", {"temperature": 1}, 400),
        ("model/anthropic.claude-opus-4-6-v1/invoke", {}, 400),
        ("model/anthropic.claude-opus-4-7/invoke", {}, 200),
        ("openai/v1/openai/deployments/m/chat/completions", {}, 404),
    ],
)
def test_what_the_vendors_turn_down_is_turned_down(http, path, fields, status):
    body, version = {"model": "m", "messages": HI, "max_tokens": 9}, {"anthropic-version": "2026-10-21"}
    with serving() as server:
        assert http.post(f"{server.url}/{path}", json=body | fields, headers=version).status_code == status


def test_batches_are_valid_to_the_sdks_and_keep_their_results_until_they_end(http):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 99}
    requests = [{"custom_id": "good", "params": body}, {"custom_id": "bad", "params": {}}]
    with serving() as server:
        batch = MessageBatch(
            **http.post(f"{server.url}/messages/batches", json={"requests": requests}).json()
        )
        lines = http.get(f"{server.url}/messages/batches/{batch.id}/results").text.splitlines()
        results = [MessageBatchIndividualResponse.model_validate_json(line).result.type for line in lines]
        assert sorted(results) == ["errored", "succeeded"]
        upload = {"file": msgspec.json.encode({"custom_id": "good", "body": body})}
        asked = {"endpoint": "/v1/chat/completions", "completion_window": "24h"}
        asked["input_file_id"] = http.post(f"{server.url}/files", files=upload).json()["id"]
        batch = Batch(**http.post(f"{server.url}/batches", json=asked).json())
        assert Batch(**http.get(f"{server.url}/batches/{batch.id}").json()).output_file_id
    with serving(batch_s=600) as server:
        batch_id = http.post(f"{server.url}/messages/batches", json={"requests": requests}).json()["id"]
        url = f"{server.url}/messages/batches/{batch_id}"
        assert [http.get(f"{url}/results").status_code, http.delete(url).status_code] == [400, 400]


def test_tokens_are_limited_to_a_burst_and_charged_as_reported(chat, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(service, "monotonic", lambda: clock[0])
    with serving(tokens_per_minute=6000, burst_s=2, reply=lambda _: "four") as server:

        def statuses(*tokens):
            return [chat(server.url, "four" * (count - 1)).status_code for count in tokens]

        assert statuses(100, 100, 100) == [200, 200, 429]
        clock[0] += 1
        assert statuses(100, 1) == [200, 429]
        clock[0] += 2
        assert statuses(1000) == [200]
        assert chat(server.url, "four" * 99).headers["retry-after-ms"] == "9000"
        assert "Request too large" in chat(server.url, "four" * 6000).text
    assert (server.billed.tokens, server.throttled) == (1300, 3)


def test_faults_and_overflow_are_not_billed(chat):
    with serving(fault_rate=0.3, context_tokens=100, record=5) as server:
        statuses = [chat(server.url).status_code for _ in range(100)]
        assert {chat(server.url, max_tokens=100).status_code for _ in range(5)} - {500} == {400}
    assert statuses.count(500) == pytest.approx(30, abs=14)
    assert (server.calls, server.billed.calls, len(server.requests)) == (105, statuses.count(200), 5)


def test_the_answering_model_changes(chat):
    with serving(model_changes_after=2) as server:
        assert [chat(server.url).json()["model"] for _ in range(3)] == [
            f"{name} (simulated)" for name in ("m", "m", "m-next")
        ]


def test_the_command_prints_its_url_and_serves(chat, http, cli):
    command = [sys.executable, "-m", "judge_engine", "simulate", "--port", "0", "--requests-per-minute", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            tokens = chat(url).json()["usage"]["total_tokens"]
            assert chat(url).status_code == 429
            assert http.get(f"{url}/stats").json().items() >= {
                ("calls", 2),
                ("throttled", 1),
                ("tokens", tokens),
            }
            assert "Cannot listen" in cli("simulate", "--port", urlsplit(url).port, code=2).stderr
        finally:
            process.terminate()
