import struct
import zlib

import msgspec
import pytest
from anthropic.types import MessageCreateParams
from openai.types.chat import CompletionCreateParams
from openai.types.responses import ResponseCreateParams
from pydantic import TypeAdapter

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import Request
from judge_engine.providers.registry import takes_images
from judge_engine.transcripts.vision import Image, image_tokens

pytestmark = pytest.mark.anyio


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return Image("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)))


SMALL, LARGE = png(64, 64), png(1024, 1024)


@pytest.mark.parametrize(
    ("model", "sides", "tokens"),
    [
        # The worked examples of OpenAI's guide.
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4.1-mini", (1800, 2400), 1452 * 1.62),
        ("gpt-6-astra", (1024, 1024), 1229),
        ("gpt-6-astra", (2048, 2048), 3000),
        # As Anthropic's token counter is reported to give it.
        ("claude-sonnet-5-5", (2356, 1530), 4678),
        # The limits.
        ("claude-opus-4-7", (8000, 8000), 4787),
        ("us.anthropic.claude-opus-4-6-v1", (8000, 8000), 1571),
        ("claude-sonnet-4-20250514", (8000, 8000), 1571),
        ("gpt-5.6", (1, 10**6), 3000),
    ],
)
def test_images_take_the_tokens_that_vendors_document(model, sides, tokens):
    assert image_tokens(model, png(*sides)) == pytest.approx(tokens, abs=0.99)


def test_an_image_of_unknown_size_counts_as_a_large_one():
    assert image_tokens("gpt-5.6", Image("image/png", b"damaged")) == 3000


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        *(({"model": name}, True) for name in ("gpt-5.6", "o3", "claude-haiku-4-5", "qwen2.5vl:7b")),
        *(({"model": name}, False) for name in ("o3-mini", "gpt-4", "gpt-oss-120b", "qwen3-32b")),
        ({"model": "mine", "images": True}, True),
        ({"model": "gpt-5.6", "images": False}, False),
        ({"model": "gpt-5.6", "provider": "plug-in"}, False),
    ],
)
def test_who_takes_images(settings, expected):
    assert takes_images(JudgeSettings(**{"provider": "openai"} | settings)) == expected


async def test_images_stand_where_they_belong_and_are_billed(serve, ask, wire):
    server = serve()
    images = ((0, SMALL), (4, LARGE), (5, SMALL), (9, LARGE))
    reply = await ask(server, Request("One. Two.", shared_chars=4, images=images), model="gpt-5.6", **wire)
    seen = server.requests[0]
    blocks = (seen.body.get("messages") or seen.body["input"])[0]["content"]
    assert [block.get("text") for block in blocks] == [None, "One.", None, None, "Two.", None]
    assert ["cache" in " ".join(block) for block in blocks] == [False, True, False, False, False, False]
    assert seen.images == (SMALL, LARGE, SMALL, LARGE)
    assert reply.usage.input == 2 + 2 * (5 + 1229)
    shapes = {"chat": CompletionCreateParams, "responses": ResponseCreateParams, None: MessageCreateParams}
    adapter = TypeAdapter(shapes[wire.get("api")])
    assert msgspec.to_builtins(adapter.validate_python(seen.body), enc_hook=list) == seen.body


async def test_a_batch_carries_images(serve, judge, wire):
    server = serve()
    async with judge(server, model="gpt-4o", **wire) as provider:
        line = provider.batches.encode("key", Request("Look", images=((4, LARGE),)))
        batch = await provider.batches.submit([line], "tag")
        [(_, reply)] = [result async for result in provider.batches.results(batch)]
    assert (server.requests[0].images, reply.usage.input) == ((LARGE,), 1 + 765)
