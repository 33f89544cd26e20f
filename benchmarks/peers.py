"""Send 8 KB prompts through a peer, 128 at a time. The other benchmarks run this in the peers' environment.

python benchmarks/peers.py plain|inspect|curator URL COUNT FOLDER [TOKENS_PER_MINUTE]
"""

import asyncio
import os
import sys
from pydoc_data.topics import topics

IN_FLIGHT = 128
MODEL = "gpt-4o-mini"
TEXT = "\n".join(topics.values()).encode("ascii", "ignore").decode()


def prompt(number):
    start = number * 7919 % (len(TEXT) - 8192)
    return f"{number}\n{TEXT[start : start + 8160]}\nVERDICT: <one of: A, B>"


async def in_flight(send, count):
    numbers = iter(range(count))

    async def work():
        for number in numbers:
            await send(prompt(number))

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))


async def plain(url, count, _tokens_per_minute):
    from openai import AsyncOpenAI

    async def send(text):
        await client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": text}])

    async with AsyncOpenAI(base_url=url) as client:
        await in_flight(send, count)


async def inspect(url, count, _tokens_per_minute):
    """Inspect has no setting for a token limit. It backs off after each 429."""
    from inspect_ai.model import GenerateConfig, get_model

    config = GenerateConfig(max_connections=IN_FLIGHT)
    async with get_model(f"openai/{MODEL}", base_url=url, config=config, responses_api=False) as model:
        await in_flight(lambda text: model.generate(text, cache=True), count)


def curator(url, count, tokens_per_minute):
    # Curator would download a vocabulary. This points it to the copy that LiteLLM ships.
    import litellm.litellm_core_utils.default_encoding  # noqa: F401
    from bespokelabs.curator import LLM

    limits = {"max_requests_per_minute": 10**8, "max_tokens_per_minute": tokens_per_minute}
    backend = {"base_url": url, "max_concurrent_requests": IN_FLIGHT, **limits}
    llm = LLM(MODEL, backend="openai", backend_params=backend, generation_params={"max_tokens": 4096})
    assert len(llm([prompt(number) for number in range(count)]).dataset) == count


if __name__ == "__main__":
    name, url, count, folder, *limit = sys.argv[1:]
    os.environ |= {
        "OPENAI_API_KEY": "none",
        **dict.fromkeys(("INSPECT_CACHE_DIR", "CURATOR_CACHE_DIR", "HF_HOME"), folder),
        **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "1"),
        **dict.fromkeys(("TELEMETRY_ENABLED", "CURATOR_VIEWER"), "false"),
        **dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "CURATOR_DISABLE_RICH_DISPLAY"), "True"),
    }
    sending = globals()[name](url, int(count), int(limit[0]) if limit else 10**12)
    if sending is not None:
        asyncio.run(sending)
