"""Client CPU per request, against `judge-engine simulate` in another process: 8 KB prompts, 128 in flight.

python benchmarks/providers.py
"""

import subprocess
import sys
import time
from contextlib import AsyncExitStack
from statistics import median

import anyio
import httpx2
import msgspec
import openai

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import Request
from judge_engine.providers.registry import make_provider

IN_FLIGHT, REQUESTS, ROUNDS = 128, 512, 9
MODEL = "gpt-5.6"
PLAIN = "plain AsyncOpenAI loop"
TRANSCRIPT = "<transcript-0123abcd>\n" + "Some words, maybe verified.\n" * 144 + "</transcript-0123abcd>\n"
PROMPT = 2 * TRANSCRIPT + "VERDICT: <one of: A, B>"


async def cpu_ms(send):
    numbers = iter(range(REQUESTS))

    async def work():
        for number in numbers:
            await send(f"{number}\n{PROMPT}")

    start = time.process_time()
    async with anyio.create_task_group() as group:
        for _ in range(IN_FLIGHT):
            group.start_soon(work)
    return 1000 * (time.process_time() - start) / REQUESTS


async def measure(url):
    def body(text):
        return {"model": MODEL, "messages": [{"role": "user", "content": text}]}

    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        plain = await enter(openai.AsyncOpenAI(base_url=url, api_key="none"))
        tuned = await enter(plain.with_options(http_client=openai.DefaultAioHttpClient()))
        clients = {
            PLAIN: lambda text: plain.chat.completions.create(**body(text)),
            "SDK's post on its aiohttp client": lambda text: tuned.post(
                "/chat/completions", cast_to=httpx2.Response, content=msgspec.json.encode(body(text))
            ),
        }
        for name, api in [("openai", "chat"), ("openai", "responses"), ("anthropic", "chat")]:
            provider = await enter(
                make_provider(JudgeSettings(provider=name, api=api, model=MODEL, base_url=url))
            )
            clients[f"judge-engine {provider.api.path}"] = lambda text, to=provider: to.complete(
                Request(text)
            )
        # The first round opens connections and finishes imports, and is dropped.
        return [{name: await cpu_ms(send) for name, send in clients.items()} for _ in range(ROUNDS + 1)][1:]


def main():
    command = [sys.executable, "-m", "judge_engine", "simulate", "--port=0", "--tokens-per-minute=1e12"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            rounds = anyio.run(measure, server.stdout.readline().strip())
        finally:
            server.terminate()
    for name in rounds[0]:
        ratio = median(times[name] / times[PLAIN] for times in rounds)
        print(f"{name:36} {median(times[name] for times in rounds):5.2f} ms  {ratio:.2f} of the plain loop")


if __name__ == "__main__":
    main()
