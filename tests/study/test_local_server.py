"""Real servers on loopback. Their model is far too small to judge: this checks the wire, and honest reports.

Opt in with `litellm` on PATH, or with `llama-server` or `ollama` on PATH and JUDGE_ENGINE_TEST_GGUF set to
SmolLM2-135M-Instruct as a GGUF file.
"""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import polars as pl
import pytest
from studies import all_solved, attempt

import judge_engine
from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import ProviderError, Request
from judge_engine.providers.registry import make_provider
from judge_engine.simulation.service import Scripted

GGUF = os.environ.get("JUDGE_ENGINE_TEST_GGUF")
APIS = [{}, {"api": "responses"}, {"provider": "anthropic"}]
LITELLM_KEY = "sk-dummy-0123456789abcdef"
LITELLM_LISTS = [
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
]


def needing(program, *, model=True):
    if not shutil.which(program) or (model and not GGUF):
        pytest.skip(f"needs {program}" + " and JUDGE_ENGINE_TEST_GGUF" * model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


@contextmanager
def running(command, ready_url, home, **variables):
    """The program gets none of this environment's keys or proxies."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **variables}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, cwd=home, **quiet) as server:
        try:
            for _ in range(360):
                assert server.poll() is None, f"{command[0]} did not start"
                with suppress(httpx2.HTTPError):
                    httpx2.get(ready_url, trust_env=False).raise_for_status()
                    break
                time.sleep(0.5)
            yield env
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    port = needing("llama-server")
    command = [
        "llama-server",
        "-m",
        Path(GGUF).resolve(),
        *f"--host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1".split(),
    ]
    with running(command, f"http://127.0.0.1:{port}/health", tmp_path_factory.mktemp("llama")):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    host, home = f"127.0.0.1:{needing('ollama')}", tmp_path_factory.mktemp("ollama")
    (home / "Modelfile").write_text(f"FROM {Path(GGUF).resolve()}\nPARAMETER num_thread 1\n")
    variables = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "1000"}
    with running(["ollama", "serve"], f"http://{host}", home, **variables) as env:
        subprocess.run(["ollama", "create", "smollm2"], env=env, cwd=home, check=True, capture_output=True)
        yield f"http://{host}/v1"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """LiteLLM's URL, and the simulated server behind its model `judge`."""
    port, home = needing("litellm", model=False), tmp_path_factory.mktemp("litellm")
    no_credit = Scripted(429, "You exceeded your current quota.", "insufficient_quota")
    with (
        judge_engine.serving() as judge,
        judge_engine.serving(break_rate=1, latency_s=0.3) as breaking,
        judge_engine.serving(script=[no_credit] * 9) as unpaid,
        judge_engine.serving(script=[Scripted(400, "Flagged.", "cyber_policy")] * 9) as blocking,
    ):
        servers = {"judge": judge, "breaking": breaking, "unpaid": unpaid, "blocking": blocking}
        upstream = {"model": "openai/gpt-4o", "api_key": "dummy"}
        models = [
            {"model_name": name, "litellm_params": upstream | {"api_base": server.url}}
            for name, server in servers.items()
        ]
        config = {
            "model_list": models,
            "router_settings": {"num_retries": 0},
            "litellm_settings": {"telemetry": False},
        }
        (home / "config.yaml").write_text(json.dumps(config))
        command = ["litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", port]
        offline = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_LISTS} | {"DO_NOT_TRACK": "1"}
        url = f"http://127.0.0.1:{port}"
        with running(command, f"{url}/health/liveliness", home, LITELLM_MASTER_KEY=LITELLM_KEY, **offline):
            yield f"{url}/v1", judge


@pytest.fixture
def through_litellm(proxy, monkeypatch):
    monkeypatch.setenv("PROXY_KEY", LITELLM_KEY)
    return {"provider": "openai", "model": "judge", "base_url": proxy[0], "api_key_env": "PROXY_KEY"}


@pytest.mark.parametrize("api", APIS)
def test_a_study_through_litellm_is_judged_and_counted(lab, proxy, through_litellm, api):
    billed, before = proxy[1].billed, proxy[1].billed.tokens
    judge = through_litellm | {"price": {"input": 1, "output": 1}} | api
    study = lab.data(*all_solved(3, 2)).study(judge, run={"protocols": ["pairwise"]})
    run = judge_engine.run(study, lab / "out")
    assert (run.summary.status, run.summary.failed) == ("complete", {})
    assert run.summary.total_cost_usd == pytest.approx((billed.tokens - before) / 1e6)
    assert proxy[1].requests[-1].body["stream"]


@pytest.mark.anyio
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("model", "action", "kind"),
    [
        ("breaking", "retry", "provider_error"),
        ("unpaid", "stop_judge", "billing"),
        ("blocking", "fail_item", "policy"),
        ("unknown", "stop_judge", "not_found"),
    ],
)
async def test_faults_behind_litellm_keep_their_meaning(through_litellm, api, model, action, kind):
    async with make_provider(JudgeSettings(**through_litellm | api | {"model": model})) as provider:
        with pytest.raises(ProviderError) as caught:
            await provider.complete(Request("SCORE: <a number from 1 to 10>"))
    assert (caught.value.action, caught.value.kind) == (action, kind), caught.value


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("server", "too_long_is"), [("llama_cpp", "overflow"), ("ollama", "truncated_input")]
)
def test_poor_replies_are_reported_as_what_they_are(lab, request, server, too_long_is, api):
    transcripts, models = all_solved(3, 1)
    transcripts[-1] = attempt("t0", 0, "This one does not fit the context. " * 600)
    judge = {
        "provider": "openai",
        "model": "smollm2",
        "base_url": request.getfixturevalue(server),
        "max_output_tokens": 48,
    } | api
    study = lab.data(transcripts, models).study(judge, run={"protocols": ["baseline", "pairwise"]})
    run = judge_engine.run(study, lab / "out")
    judgments = run.judgments

    too_long = pl.col("models").list.contains("t0")
    assert set(judgments.filter(too_long)["failure"]) == {too_long_is}
    answered = judgments.filter(~too_long)
    assert set(answered["failure"]) <= {None, "unreadable", "cut_off"}
    assert (answered["output_tokens"] > 0).all()
    assert (answered["verdict"].is_null() == answered["failure"].is_not_null()).all()
    assert (run.summary.status, run.summary.total_cost_usd) == ("incomplete", None)
    assert run.summary.judged + sum(run.summary.failed.values()) == 4
    assert run.predictions.filter(protocol="pairwise")["prediction"].drop_nulls().is_empty()
    assert judge_engine.run(study, lab / "again").summary.cached >= answered.height


@pytest.mark.anyio
async def test_ollama_tells_its_context_before_any_reply(ollama):
    httpx2.post(ollama.replace("/v1", "/api/generate"), json={"model": "smollm2", "keep_alive": 0})
    async with make_provider(JudgeSettings(provider="openai", model="smollm2", base_url=ollama)) as provider:
        await provider.ask_context()
    assert 1000 <= provider.served_context <= 1024
