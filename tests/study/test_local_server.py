"""A real model behind llama.cpp. It is far too small to judge: this checks the wire, and honest reports.

Opt in with JUDGE_ENGINE_TEST_GGUF set to SmolLM2-135M-Instruct as a GGUF file, and `llama-server` on PATH.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import polars as pl
import pytest
from studies import all_solved, attempt

import judge_engine

GGUF = os.environ.get("JUDGE_ENGINE_TEST_GGUF")
pytestmark = pytest.mark.skipif(
    not (GGUF and shutil.which("llama-server")), reason="needs JUDGE_ENGINE_TEST_GGUF and llama-server"
)


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "llama-server",
        "-m",
        GGUF,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "2048",
        "-np",
        "1",
        "-t",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(120):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.parametrize("api", [{}, {"api": "responses"}, {"provider": "anthropic"}])
def test_poor_replies_are_reported_as_what_they_are(lab, url, api):
    transcripts, models = all_solved(3, 1)
    transcripts[-1] = attempt("t0", 0, "This one does not fit the context. " * 600)
    judge = {
        "provider": "openai",
        "model": "smollm2",
        "base_url": url,
        "max_output_tokens": 48,
        "concurrency": 1,
    } | api
    study = lab.data(transcripts, models).study(judge, run={"protocols": ["baseline", "pairwise"]})
    run = judge_engine.run(study, lab / "out")
    judgments = run.judgments

    too_long = pl.col("models").list.contains("t0")
    assert set(judgments.filter(too_long)["failure"]) == {"overflow"}
    answered = judgments.filter(~too_long)
    assert set(answered["failure"]) <= {None, "unreadable", "cut_off"}
    assert (answered["output_tokens"] > 0).all()
    assert (answered["verdict"].is_null() == answered["failure"].is_not_null()).all()
    assert (run.summary.status, run.summary.total_cost_usd) == ("incomplete", None)
    assert run.summary.judged + sum(run.summary.failed.values()) == 4
    assert run.predictions.filter(protocol="pairwise")["prediction"].drop_nulls().is_empty()
    assert judge_engine.run(study, lab / "again").summary.cached == answered.height
