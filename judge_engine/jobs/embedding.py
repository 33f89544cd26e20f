"""A vector for each transcript: from an endpoint, through the cache and budget, or from a local model."""

from base64 import b64decode
from collections.abc import Iterable, Mapping
from hashlib import sha256

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.calls import Call, Judge, Outcome
from judge_engine.judging.texts import Text, Texts
from judge_engine.protocols.embeddings import LocalEmbedder, chunks, pool
from judge_engine.providers.records import Request
from judge_engine.providers.registry import make_provider
from judge_engine.transcripts.tokens import estimate_tokens

Vector = NDArray[np.float32]
Embedded = tuple[Vector, float | None]
"""A vector, and its cost in dollars."""

_CHUNK_TOKENS = 8192


class Chunk(Struct, frozen=True, gc=False):
    """The engine's `Call` for one stretch of a transcript."""

    texts: Texts
    text: Text
    digest: bytes
    size: int
    tokens: int
    prefix: None = None

    def build(self) -> Request:
        return Request(self.texts.read(self.text))

    @staticmethod
    def read(text: str) -> Vector | None:
        return np.frombuffer(b64decode(text), np.float32) if text else None


class HostedVectors:
    def __init__(self, settings: JudgeSettings) -> None:
        settings = settings.model_copy(update={"api": "embeddings"})
        self._judge = Judge("embeddings", make_provider(settings), settings)

    def calls(self, rendered: Iterable[str]) -> dict[Judge, list[Call]]:
        texts = Texts()
        distinct = dict.fromkeys(texts.add(chunk) for text in rendered for chunk in self._chunks(text))
        return {self._judge: [Chunk(texts, text, text.digest, text.size, text.tokens) for text in distinct]}

    def embedded(self, text: str, outcomes: Mapping[bytes, Outcome]) -> Embedded | None:
        """None if there is no text, or a chunk has no vector."""
        parts = self._chunks(text)
        found = [outcomes.get(sha256(part.encode()).digest()) for part in parts]
        own = [outcome for outcome in found if outcome and not outcome.failure]
        if not parts or len(own) < len(parts):
            return None
        vector = pool([outcome.verdict for outcome in own], list(map(estimate_tokens, parts)))
        costs = [outcome.cost_usd for outcome in own]
        return vector, None if None in costs else sum(filter(None, costs))

    def _chunks(self, text: str) -> list[str]:
        limit = min(self._judge.provider.context_tokens or _CHUNK_TOKENS, _CHUNK_TOKENS)
        return chunks(text, limit, limit // 32)


class LocalVectors:
    """A local model splits the text by its own tokenizer."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._model = LocalEmbedder(settings.model)
        self._vectors: dict[bytes, Vector] = {}

    def calls(self, rendered: Iterable[str]) -> dict[Judge, list[Call]]:
        return {}

    def embedded(self, text: str, outcomes: Mapping[bytes, Outcome]) -> Embedded | None:
        if not text:
            return None
        if (digest := sha256(text.encode()).digest()) not in self._vectors:
            self._vectors[digest] = self._model.embed([text])[0]
        return self._vectors[digest], 0.0


Embedder = HostedVectors | LocalVectors


def embedder(settings: JudgeSettings) -> Embedder:
    return LocalVectors(settings) if settings.provider == "local" else HostedVectors(settings)
