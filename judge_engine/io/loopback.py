"""Serving an aiohttp application to this machine alone."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from judge_engine.errors import InputError


@contextmanager
def listening(app: web.Application, port: int) -> Iterator[str]:
    """Run it in a thread, and give its origin. Port 0 takes a free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another, or 0.") from None
    with listener, start_blocking_portal() as portal:
        runner = portal.call(_start, app, listener)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            portal.call(runner.cleanup)


async def _start(app: web.Application, listener: socket.socket) -> web.AppRunner:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    return runner
