"""What the engine is asked to do, and what comes of it."""

from typing import Protocol

from judge_engine.providers.records import Request


class Call(Protocol):
    """A request that has not been built yet, and the test of whether a reply to it is usable."""

    @property
    def digest(self) -> bytes:
        """Covers everything in the request, and its replicate number. The engine adds the judge."""

    @property
    def size(self) -> int:
        """The request's text in UTF-8 bytes, which is also a ceiling on its tokens."""

    @property
    def tokens(self) -> int:
        """An estimate of the request's tokens."""

    @property
    def prefix(self) -> tuple[bytes, int, int] | None:
        """The digest, characters and estimated tokens of a start that neighbouring calls may share."""

    def build(self) -> Request:
        """Called only when the request is about to be sent."""

    def read(self, text: str) -> object | None:
        """The verdict in a reply, or None if there is none."""
