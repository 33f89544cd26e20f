"""The time, as the engine reads it. Its waits go by the event loop, which must keep the same time."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Clock:
    now: Callable[[], float] = time.monotonic
    unix: Callable[[], float] = time.time


SYSTEM_CLOCK = Clock()
