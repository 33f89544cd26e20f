"""Client CPU for a streamed reply, as a share of that in the SDK's own streaming loop on its aiohttp client.

    python benchmarks/providers.py

Prompts have 8 KB, 64 calls are in flight, and the simulated server is in another process.
"""

import subprocess
import sys
import time
from contextlib import AsyncExitStack
from statistics import median

import anthropic
import anyio
import openai

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import Request
from judge_engine.providers.registry import make_provider

IN_FLIGHT, ROUNDS = 64, 3
MODEL = "m"
PROMPT = "Some words, maybe verified.\n" * 290
PACES = {"500 tokens at once": (500, 0), "20 tokens, one by one": (20, 3)}
"""A reply's tokens and seconds. The server writes ten times a second at most."""
SERVER = """
import sys, judge_engine
with judge_engine.serving(reply=lambda _: "word" * {}, latency_s={}, record=0) as server:
    print(server.url, flush=True)
    sys.stdin.read()
"""


async def chat(client):
    messages = [{"role": "user", "content": PROMPT}]
    stream = await client.chat.completions.create(
        model=MODEL, messages=messages, stream=True, stream_options={"include_usage": True}
    )
    return "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])


async def responses(client):
    stream = await client.responses.create(model=MODEL, input=PROMPT, stream=True)
    return "".join([event.delta async for event in stream if event.type == "response.output_text.delta"])


async def messages(client):
    stream = await client.messages.create(
        model=MODEL, messages=[{"role": "user", "content": PROMPT}], max_tokens=4096, stream=True
    )
    return "".join([event.delta.text async for event in stream if event.type == "content_block_delta"])


async def ours(provider):
    return (await provider.complete(Request(PROMPT)))[0].text


async def cpu_ms(send, client, tokens):
    async def call():
        assert await send(client) == "word" * tokens

    start = time.process_time()
    async with anyio.create_task_group() as group:
        for _ in range(IN_FLIGHT):
            group.start_soon(call)
    return 1000 * (time.process_time() - start) / IN_FLIGHT


async def measure(url, pace, tokens):
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        gpt = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=openai.DefaultAioHttpClient())
        claude = anthropic.AsyncAnthropic(
            base_url=url, api_key="none", http_client=anthropic.DefaultAioHttpClient()
        )
        for loop, client, settings in [
            (chat, await enter(gpt), {"provider": "openai"}),
            (responses, gpt, {"provider": "openai", "api": "responses"}),
            (messages, await enter(claude), {"provider": "anthropic"}),
        ]:
            provider = await enter(make_provider(JudgeSettings(model=MODEL, base_url=url, **settings)))
            # The first round opens connections and finishes imports, and is dropped.
            rounds = [
                (await cpu_ms(loop, client, tokens), await cpu_ms(ours, provider, tokens))
                for _ in range(ROUNDS + 1)
            ][1:]
            sdk_ms, our_ms = map(median, zip(*rounds, strict=True))
            ratio = median(after / before for before, after in rounds)
            print(f"{pace:22} {loop.__name__:10} SDK {sdk_ms:6.2f} ms  ours {our_ms:5.2f} ms  {ratio:.2f}")


def main():
    for pace, (tokens, seconds) in PACES.items():
        command = [sys.executable, "-c", SERVER.format(tokens, seconds)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
            anyio.run(measure, server.stdout.readline().strip(), pace, tokens)


if __name__ == "__main__":
    main()
