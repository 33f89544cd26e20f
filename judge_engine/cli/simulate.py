"""`judge-engine simulate`."""

import threading
from typing import Annotated

from typer import Option

from judge_engine.cli.terminal import tell
from judge_engine.simulation.faults import FaultName


def simulate(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    latency_s: Annotated[float, Option(min=0, help="Seconds before each reply.")] = 0.0,
    latency_spread: Annotated[float, Option(min=0, help="The deviation of its logarithm.")] = 0.0,
    slots: Annotated[
        int | None, Option(min=1, help="Serve so many calls at once, and queue the rest.")
    ] = None,
    requests_per_minute: Annotated[float | None, Option(min=1, help="Past this, answer 429.")] = None,
    tokens_per_minute: Annotated[float | None, Option(min=1, help="Past this, answer 429.")] = None,
    burst_s: Annotated[float, Option(min=0, help="Seconds' worth of each limit usable at once.")] = 60.0,
    limit_headers: Annotated[bool, Option(help="State the limits in response headers.")] = True,
    context_tokens: Annotated[int | None, Option(min=1, help="Refuse a prompt and cap above this.")] = None,
    truncate: Annotated[bool, Option(help="Cut a prompt to the context instead, with no error.")] = False,
    tells_context: Annotated[bool, Option(help="State the context when asked, as Ollama does.")] = False,
    streams: Annotated[bool, Option(help="Stream a reply when asked to.")] = True,
    idle_limit_s: Annotated[float | None, Option(min=0, help="Drop a connection silent so long.")] = None,
    break_rate: Annotated[float, Option(min=0, max=1, help="The share of streams that break off.")] = 0.0,
    reports_usage: Annotated[bool, Option(help="Give token counts with each reply.")] = True,
    fault_rate: Annotated[float, Option(min=0, max=1, help="The share of calls that get the fault.")] = 0.0,
    fault: Annotated[FaultName, Option(help="Which server's error those calls get.")] = "server-error",
    billed_fault_rate: Annotated[float, Option(min=0, max=1, help="The share billed for an error.")] = 0.0,
    outage_s: Annotated[float, Option(min=0, help="Answer every call with a 502 for so long.")] = 0.0,
    outage_resets: Annotated[bool, Option(help="In the outage, close connections instead.")] = False,
    faults_after: Annotated[int, Option(min=0, help="The replies before faults or the outage begin.")] = 0,
    thinking_tokens: Annotated[int, Option(min=0, help="The median reasoning before a reply.")] = 0,
    highest_cap: Annotated[int | None, Option(min=1, help="Refuse an output cap above this.")] = None,
    only_reasons: Annotated[bool, Option(help="Spend the whole output cap and return no text.")] = False,
    model_changes_after: Annotated[int | None, Option(min=0, help="Then answer as another model.")] = None,
    snapshots: Annotated[int, Option(min=1, help="Answer as any of so many models.")] = 1,
    batch_s: Annotated[float, Option(min=0, help="Seconds until a batch ends.")] = 0.0,
    batch_expires_after: Annotated[int | None, Option(min=0, help="Requests answered per batch.")] = None,
    seed: Annotated[int, Option(help="Decides which calls fail.")] = 0,
) -> None:
    """Serve a simulated judge on loopback, for rehearsals and tests."""
    options = dict(locals())
    import judge_engine

    with judge_engine.serving(**options, record=0) as server:
        print(server.url, flush=True)
        tell(f"Use this as a judge's base_url. Counts are at {server.url}/stats. Ctrl-C stops the server.")
        threading.Event().wait()
