"""`view`: the report and the browser over every judgment of a run, served to this machine alone."""

import asyncio
import re
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

import msgspec
import polars as pl
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from msgspec import Meta, Struct

from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.io.loopback import listening
from judge_engine.reporting.browser.index import Term
from judge_engine.reporting.browser.page import served_page
from judge_engine.reporting.browser.records import Records, columns, image_rows, text_rows
from judge_engine.reporting.browser.search import Search
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import BROWSER, JUDGMENTS, MANIFEST, REPORT, TEXTS

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
"""Any port will do, as a tunnel may change it. It is the name that another site cannot have."""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_SEARCH_S = 0.25


@contextmanager
def viewing(folder: str | Path, *, port: int = 0) -> Iterator[str]:
    """Serve a run folder from a thread, and give the browser's address. Port 0 takes a free one.

    The address holds a token, without which nothing is served. It is part of the path so that relative links
    keep it; a cookie would also be sent to every other port of this machine.
    """
    current, token = _opener(Path(folder)), secrets.token_urlsafe(24)
    current()
    # One query at a time bounds the memory, and Polars spreads each over the cores.
    with ThreadPoolExecutor(1) as worker:

        async def answer(
            read: Callable[[_Folder, bytes], bytes], kind: str, request: web.Request
        ) -> web.Response:
            asked = await request.read()
            try:
                body = await asyncio.wrap_future(worker.submit(lambda: read(current(), asked)))
            except (JudgeEngineError, msgspec.DecodeError) as error:
                raise web.HTTPBadRequest(text=str(error), headers=_HEADERS) from None
            return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

        app = web.Application(middlewares=[_guard(token)])
        app.router.add_get(
            f"/{token}/{{_:({re.escape(BROWSER)})?}}", partial(answer, _Folder.browser, "text/html")
        )
        app.router.add_get(f"/{token}/{REPORT}", partial(answer, _Folder.report, "text/html"))
        app.router.add_post(f"/{token}/list", partial(answer, _Folder.listing, "application/json"))
        app.router.add_post(f"/{token}/judgments", partial(answer, _Folder.judgments, "application/json"))
        with listening(app, port) as origin:
            yield f"{origin}/{token}/{BROWSER}"


def _guard(token: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _LOOPBACK.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This server answers only as 127.0.0.1 or localhost.")
        if not secrets.compare_digest(ascii(request.path[1:].partition("/")[0]), ascii(token)):
            raise web.HTTPForbidden(
                text="Use the whole address that `judge-engine view` printed when it started."
            )
        return await handler(request)

    return guard


def _opener(path: Path) -> "Callable[[], _Folder]":
    """A run may replace the files while they are served. They are then opened anew."""

    @lru_cache(maxsize=1)
    def opened(_written: tuple[int, ...]) -> _Folder:
        return _Folder(Run(path))

    files = [path / name for name in (MANIFEST, JUDGMENTS, TEXTS)]
    return lambda: opened(tuple(file.stat().st_mtime_ns for file in files if file.is_file()))


class _Query(Struct):
    terms: Annotated[list[Term], Meta(min_length=1, max_length=32)]
    search: Annotated[str, Meta(max_length=1000)] = ""
    limit: Annotated[int, Meta(ge=0, le=100_000)] = 100


class _Folder:
    """Each method takes a request's body and gives the reply's."""

    def __init__(self, run: Run) -> None:
        _ = run.manifest
        self._records = Records(run)
        self._index = self._records.index
        self._search = lru_cache(maxsize=4)(partial(Search, self._records))

    def browser(self, _: bytes) -> bytes:
        return served_page(self._index)

    def report(self, _: bytes) -> bytes:
        if not (path := self._records.run.path / REPORT).is_file():
            raise InputError(f"This folder has no {REPORT}. `judge-engine report DIR` builds it.")
        return path.read_bytes()

    def listing(self, body: bytes) -> bytes:
        """While a search goes on, `searched` is the share that is done, and the page asks again."""
        query = msgspec.json.decode(body, type=_Query)
        rows, searched = self._index.matching(query.terms), None
        if query.search and rows.len():
            search = self._search(query.search)
            searched = search.advance(_SEARCH_S)
            rows = rows.filter(self._index.mask(search.found()).gather(rows))
        listed = columns(self._index.listed(rows.head(query.limit)))
        return msgspec.json.encode({"count": rows.len(), "searched": searched, "columns": listed})

    def judgments(self, body: bytes) -> bytes:
        """The judgments with these ids, and the texts of the first."""
        ids = msgspec.json.decode(body, type=Annotated[list[str], Meta(min_length=1, max_length=100)])
        found = self._records.read(
            self._index.rows.select(pl.col("row").filter(pl.col("id").is_in(ids))).to_series()
        )
        first = found.filter(id=ids[0])
        own = self._records.texts_of(first)
        texts = [*text_rows(own), *image_rows(self._records.images(first, own))]
        return msgspec.json.encode({"columns": columns(found), "texts": texts})
