"""OpenAI's embeddings."""

from array import array
from base64 import b64decode, b64encode
from typing import ClassVar

from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.base import Answer, Api, Json, decode
from judge_engine.providers.apis.openai import ChatCounts, Envelope, answer_of
from judge_engine.providers.records import Request


class _Vector(Struct, gc=False):
    embedding: str | list[float]


class _Vectors(Envelope):
    data: list[_Vector] | None = None
    usage: ChatCounts | None = None


class Embeddings(Api):
    path = "/embeddings"
    stream_fields: ClassVar[Json] = {}

    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        self.max_output_tokens = 0

    def fields(self, request: Request) -> Json:
        return {"model": self.settings.model, "input": request.text, "encoding_format": "base64"}

    def read(self, content: bytes) -> Answer:
        vectors = decode(content, _Vectors)
        vector = vectors.data[0].embedding if vectors.data else []
        # Some compatible servers send numbers whatever is asked for.
        packed = array("f", b64decode(vector, validate=True) if isinstance(vector, str) else vector)
        return answer_of(vectors, b64encode(packed).decode(), "stop" if packed else None, None, vectors.error)
