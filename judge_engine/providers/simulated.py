"""The simulated judge, called in this process."""

from base64 import b64encode
from typing import Self

import msgspec
from anyio.lowlevel import checkpoint

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.identity import identity
from judge_engine.providers.prices import Tariff
from judge_engine.providers.records import Reply, Request, Usage
from judge_engine.simulation.judge import answer, count_tokens, embed, traits_of
from judge_engine.transcripts.vision import image_tokens


class Simulated:
    """Free, unless the settings give a price to rehearse with."""

    host: str | None = None

    def __init__(self, settings: JudgeSettings) -> None:
        traits_of(settings.model)
        self._model = settings.model
        self._embeds = settings.api == "embeddings"
        self._tariff = Tariff(settings, url=None)
        self.context_tokens = settings.context_tokens
        self.max_output_tokens = 0 if self._embeds else settings.reply_room
        self.identity = identity(settings, url=None)

    def former_identity(self, cap: int) -> str:
        former = {
            "max_output_tokens": 0 if self._embeds else cap,
            "model": self._model,
            "provider": "simulated",
        }
        return msgspec.json.encode(former).decode()

    def cost(self, usage: Usage, *, batch: bool = False) -> float:
        return self._tariff.cost(usage, batch=batch) or 0.0

    def charge(self, usage: Usage) -> int:
        return usage.input + usage.output

    def caches_prefix(self, tokens: int) -> bool:
        return False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        pass

    async def complete(self, request: Request) -> tuple[Reply, None]:
        await checkpoint()
        prompt = f"{request.system}\n\n{request.text}" if request.system else request.text
        if self._embeds:
            text, wanted = b64encode(embed(prompt)).decode(), 0
        else:
            text = answer(self._model, prompt, request.schema)
            wanted = count_tokens(text)
        cap = request.max_output_tokens or self.max_output_tokens
        seen = sum(image_tokens(self._model, image) for _, image in request.images)
        usage = Usage(input=count_tokens(prompt) + seen, output=min(wanted, cap))
        if wanted > cap:
            return Reply(text[: 4 * cap], usage, self.cost(usage), self._model, "cut_off", "length"), None
        return Reply(text, usage, self.cost(usage), self._model), None
