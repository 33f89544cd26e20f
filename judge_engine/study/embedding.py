"""A vector for each transcript: from an endpoint, through the cache and budget, or from a local model."""

from base64 import b64decode
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.calls import Judge, Outcome
from judge_engine.judging.texts import Text, Texts
from judge_engine.protocols.embeddings import LocalEmbedder, chunks, pool
from judge_engine.providers.records import Request
from judge_engine.providers.registry import make_provider
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.rendering import render
from judge_engine.transcripts.views import View

Vector = NDArray[np.float32]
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


class Embedder:
    def __init__(self, settings: JudgeSettings) -> None:
        self.judge: Judge | None = None
        self.calls: dict[bytes, Chunk] = {}
        self.failures = 0
        self._local: LocalEmbedder | None = None
        self._texts = Texts()
        self._vectors: dict[bytes, Vector] = {}
        self._costs: dict[bytes, float | None] = {}
        if settings.provider == "local":
            self._local = LocalEmbedder(settings.model)
        else:
            settings = settings.model_copy(update={"api": "embeddings"})
            self.judge = Judge("embeddings", make_provider(settings), settings)

    def request(self, transcript: Transcript, view: View) -> None:
        for text in self._chunks(transcript, view) if self.judge else []:
            self.calls[text.digest] = Chunk(self._texts, text, text.digest, text.size, text.tokens)

    def receive(self, chunk: Chunk, outcome: Outcome) -> None:
        self._costs[chunk.digest] = outcome.cost_usd
        if outcome.failure:
            self.failures += 1
        else:
            self._vectors[chunk.digest] = outcome.verdict

    def embedded(self, transcript: Transcript, view: View) -> tuple[Vector, float | None] | None:
        """A vector and its cost in dollars. None if the view leaves no text, or a chunk has no vector."""
        texts: Sequence[Text] = self._chunks(transcript, view)
        for text in texts if self._local else []:
            if self._local and text.digest not in self._vectors:
                self._vectors[text.digest] = self._local.embed([self._texts.read(text)])[0]
        if not texts or any(text.digest not in self._vectors for text in texts):
            return None
        vector = pool([self._vectors[text.digest] for text in texts], [text.tokens for text in texts])
        costs = [self._costs.get(text.digest, 0.0) for text in texts]
        return vector, None if None in costs else sum(filter(None, costs))

    def _chunks(self, transcript: Transcript, view: View) -> list[Text]:
        text = render(transcript, view).text
        if self.judge is None:  # A local model splits the text by its own tokenizer.
            return [self._texts.add(text)] if text else []
        limit = min(self.judge.provider.context_tokens or _CHUNK_TOKENS, _CHUNK_TOKENS)
        return [self._texts.add(chunk) for chunk in chunks(text, limit, limit // 32) if chunk]
