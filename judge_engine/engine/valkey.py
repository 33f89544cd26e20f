"""The shared store, limiter and ledger, in Valkey or Redis.

Each step that reads and then writes is one script, and so atomic. Scripts go by the server's clock.
"""

import os
import re
import secrets
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from math import fsum
from operator import neg, sub
from typing import Any
from urllib.parse import parse_qs, urlsplit

import valkey

from judge_engine.engine.clock import Clock
from judge_engine.engine.formats import FORMAT, check_format
from judge_engine.engine.limiter import BUCKETS, BURST_S
from judge_engine.engine.store import UnavailableError, this_process
from judge_engine.errors import InputError, JudgeEngineError

PASSWORD_VARIABLE = "VALKEY_PASSWORD"
LEASE_S = 6.0

_DRAW_S = 0.02
_FULL_OR_DEMOTED = valkey.OutOfMemoryError, valkey.ReadOnlyError
_PASSING = "BUSY", "MASTERDOWN", "MISCONF", "NOREPLICAS"
"""Codes of further refusals that time or an administrator ends. The client has no class for them."""
_TLS_FILES = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile"}

_NOW = "local clock = redis.call('TIME'); local now = clock[1] + clock[2] / 1e6\n"

# KEYS: claims, leases, doubts. ARGV: holder, lease, then the keys wanted; with none, it renews the lease.
# Every lease runs out while a server is down, so a holder first has half a lease more to show that it lives.
_CLAIM = """
local me, lease = ARGV[1], tonumber(ARGV[2])
redis.call('HSET', KEYS[2], me, now + lease)
redis.call('HDEL', KEYS[3], me)
local function lives(holder)
  local expiry = redis.call('HGET', KEYS[2], holder)
  if not expiry then return false end
  if tonumber(expiry) > now then return true end
  redis.call('HSETNX', KEYS[3], holder, now)
  if now - redis.call('HGET', KEYS[3], holder) < lease / 2 then return true end
  redis.call('HDEL', KEYS[2], holder)
  redis.call('HDEL', KEYS[3], holder)
  return false
end
local granted = {}
for i = 3, #ARGV do
  local holder = redis.call('HGET', KEYS[1], ARGV[i])
  if not holder or holder == me or not lives(holder) then
    redis.call('HSET', KEYS[1], ARGV[i], me)
    granted[#granted + 1] = i - 3
  end
end
return granted
"""

# KEYS: claims. ARGV: holder, keys.
_RELEASE = """
for i = 2, #ARGV do
  if redis.call('HGET', KEYS[1], ARGV[i]) == ARGV[1] then redis.call('HDEL', KEYS[1], ARGV[i]) end
end
"""

# KEYS: buckets. ARGV: the burst, the costs and the corrections, in one string. Mirrors `LocalLimiter.take`.
_TAKE = """
local numbers = {}
for number in string.gmatch(ARGV[1], '%S+') do numbers[#numbers + 1] = tonumber(number) end
local burst, count = numbers[1], (#numbers - 1) / 2
local wait, earned = (redis.call('HGET', KEYS[1], 'resume') or 0) - now, {}
for i = 1, count do
  local cost = numbers[1 + i]
  earned[i] = math.max(now, (redis.call('HGET', KEYS[1], i) or 0) + numbers[1 + count + i])
  if cost > 0 then wait = math.max(wait, earned[i] - now + math.min(cost, burst) - burst) end
end
if wait <= 1e-6 then wait = 0 end
local fields = {}
for i = 1, count do
  fields[2 * i - 1], fields[2 * i] = i, earned[i] + (wait == 0 and numbers[1 + i] or 0)
end
redis.call('HSET', KEYS[1], unpack(fields))
return tostring(wait)
"""

# KEYS: buckets. ARGV: seconds.
_PAUSE = """
local resume = tonumber(redis.call('HGET', KEYS[1], 'resume') or 0)
redis.call('HSET', KEYS[1], 'resume', math.max(resume, now + ARGV[1]))
"""

# KEYS: accounts, total. ARGV: the total, then accounts and balances in turn.
_OPEN = """
for i = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('SET', KEYS[2], ARGV[1])
"""

# KEYS: accounts, total, busy. ARGV: limit or nothing, lease, then accounts and balances in turn.
# A post under a limit is a reservation, so it marks its account as awaiting replies.
_POST = """
local total, limit = tonumber(redis.call('GET', KEYS[2])), tonumber(ARGV[1])
if not total then return redis.error_reply('SEALED ledger') end
for i = 3, #ARGV, 2 do total = total - (redis.call('HGET', KEYS[1], ARGV[i]) or 0) + ARGV[i + 1] end
if limit and total > limit then return false end
redis.call('HSET', KEYS[1], unpack(ARGV, 3))
redis.call('SET', KEYS[2], total)
if limit then redis.call('ZADD', KEYS[3], now + ARGV[2], ARGV[3]) end
return redis.call('GET', KEYS[2])
"""

# KEYS: busy. ARGV: account, lease or 0.
_RIVALS = """
redis.call('ZREM', KEYS[1], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
local others = redis.call('ZCARD', KEYS[1])
if tonumber(ARGV[2]) > 0 then redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1]) end
return others
"""


class _Server:
    """A connection, with the client's errors turned into ours."""

    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            # A password that holds / ? or # is not parsed as one, and its start would pass for the port.
            stray = "@" in parts.path + parts.fragment or "@" in parts.query.partition("=")[0]
            if parts.password is not None or stray or "password" in parse_qs(parts.query):
                raise InputError(f"`cache` must not hold a password. Put it in {PASSWORD_VARIABLE}.")
            if set(parse_qs(parts.query)) - (_TLS_FILES if parts.scheme == "valkeys" else set()):
                raise InputError(
                    f"`cache` takes no options but these, with TLS: {', '.join(sorted(_TLS_FILES))}."
                )
            # The client would put its defaults for a missing host, port 0 and a misspelt database.
            if not (parts.hostname and parts.port != 0 and re.fullmatch(r"/?\d*", parts.path)):
                raise ValueError
            self.place = f"Valkey at {parts.hostname}:{parts.port or 6379}"
            self._client: Any = valkey.Valkey.from_url(
                address,
                password=os.environ.get(PASSWORD_VARIABLE) or None,
                socket_timeout=5,
                **({"ssl_check_hostname": True} if parts.scheme == "valkeys" else {}),
            )
        except ValueError:
            raise InputError("`cache` is not a valid address. Write it as valkey://host:port/0.") from None
        self._scripts: dict[str, Any] = {}

    def do(self, *command: object) -> Any:
        with self._reporting():
            return self._client.execute_command(*command)

    def run(self, script: str, keys: Sequence[str], *arguments: object) -> Any:
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(_NOW + script)
        with self._reporting():
            return self._scripts[script](keys, arguments)

    def close(self) -> None:
        self._client.close()

    def lost_ledger(self) -> JudgeEngineError:
        return JudgeEngineError(
            f"{self.place} no longer holds this run's ledger, so nothing more is sent. "
            "The server lost its data, or the run was resumed."
        )

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except valkey.AuthenticationError as error:
            raise InputError(
                f"{self.place} refused to log in. Put its password in {PASSWORD_VARIABLE}, "
                "or unset that if it has none."
            ) from error
        except (valkey.ConnectionError, valkey.TimeoutError) as error:
            raise UnavailableError(
                f"Cannot reach {self.place}: {error} Check `cache` and the server, then run again."
            ) from error
        except valkey.ValkeyError as error:
            if str(error).startswith("SEALED"):
                raise self.lost_ledger() from error
            passing = isinstance(error, _FULL_OR_DEMOTED) or str(error).startswith(_PASSING)
            kind = UnavailableError if passing else JudgeEngineError
            raise kind(f"{self.place} refused a command: {error}") from error


def _name(*parts: str) -> str:
    return ":".join(("judge-engine", *parts))


class ValkeyTable:
    def __init__(self, server: _Server, name: str) -> None:
        self._server = server
        self._hash = _name(name)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        values = self._server.do("HMGET", self._hash, *keys) if keys else ()
        return {key: value for key, value in zip(keys, values, strict=True) if value is not None}

    def put_many(self, values: Mapping[str, bytes]) -> None:
        if values:
            self._server.do("HSET", self._hash, *chain.from_iterable(values.items()))

    def delete_many(self, keys: Collection[str]) -> None:
        if keys:
            self._server.do("HDEL", self._hash, *keys)

    def keys(self) -> Iterator[str]:
        """When the hash shrinks during a scan, the server repeats the keys that it gave last."""
        cursor, last = None, set[bytes]()
        while cursor != 0:
            cursor, page = self._server.do("HSCAN", self._hash, cursor or 0, "COUNT", 500)
            yield from (key.decode() for key in page if key not in last)
            last = set(page) or last


class _BatchTable(ValkeyTable):
    """Few keys, often listed. A scan would bring their large values along."""

    def keys(self) -> Iterator[str]:
        return (key.decode() for key in self._server.do("HKEYS", self._hash))


class ValkeyLimiter:
    """Quick callers draw a moment's quota at a time, to save round trips, and hand back what is left."""

    def __init__(self, server: _Server, quota: str, clock: Clock) -> None:
        self._now = clock.now
        self._server = server
        self._keys = [_name("quota", quota)]
        self._credit = [0.0] * BUCKETS
        self._good_until = 0.0

    def take(self, costs: Sequence[float], corrections: Sequence[float]) -> float:
        credit = list(map(sub, self._credit, corrections))
        left = list(map(sub, credit, costs))
        if 0 <= min(left) <= max(left) <= _DRAW_S and self._now() < self._good_until:
            self._credit = left
            return 0.0
        drawn = [max(cost, _DRAW_S) if cost else 0.0 for cost in costs]
        numbers = " ".join(f"{number:.9f}" for number in (BURST_S, *drawn, *map(neg, credit)))
        wait_s = float(self._server.run(_TAKE, self._keys, numbers))
        self._credit = [0.0] * BUCKETS if wait_s else list(map(sub, drawn, costs))
        self._good_until = 0.0 if wait_s else self._now() + _DRAW_S
        return wait_s

    def pause(self, seconds: float) -> None:
        self._good_until = 0.0
        self._server.run(_PAUSE, self._keys, seconds)


class ValkeyLedger:
    def __init__(self, server: _Server, name: str) -> None:
        self._server = server
        self._accounts, self._total, self._busy = (
            _name("ledger", name, part) for part in ("accounts", "total", "busy")
        )

    def open(self, balances: Mapping[str, float]) -> None:
        # The empty account tells a ledger in which nothing was spent from one that is lost.
        accounts = chain.from_iterable({"opened": 0.0, **balances}.items())
        self._server.run(_OPEN, [self._accounts, self._total], fsum(balances.values()), *accounts)

    def seal(self) -> None:
        self._server.do("DEL", self._total, self._busy)

    def balances(self) -> dict[str, float]:
        accounts = self._server.do("HGETALL", self._accounts)
        return {account.decode(): float(balance) for account, balance in accounts.items()}

    def post(self, balances: Mapping[str, float], limit_usd: float | None = None) -> float | None:
        keys, limit = [self._accounts, self._total, self._busy], "" if limit_usd is None else limit_usd
        total = self._server.run(_POST, keys, limit, LEASE_S, *chain.from_iterable(balances.items()))
        return None if total is None else float(total)

    def total(self) -> float:
        if (total := self._server.do("GET", self._total)) is None:
            raise self._server.lost_ledger()
        return float(total)

    def balance(self, account: str) -> float | None:
        balance = self._server.do("HGET", self._accounts, account)
        return None if balance is None else float(balance)

    def rivals(self, account: str, *, busy: bool) -> bool:
        return bool(self._server.run(_RIVALS, [self._busy], account, LEASE_S if busy else 0))


class ValkeyStore:
    """Claims rest on one lease for each holder. A thread renews it, so a busy event loop loses nothing."""

    def __init__(self, address: str, lease_s: float = LEASE_S) -> None:
        self._server = server = _Server(address)
        try:
            _check_settings(server)
            if not server.do("EXISTS", _name("format")):  # A full server takes no write, but can be pruned.
                server.do("SETNX", _name("format"), FORMAT)
            check_format(int(server.do("GET", _name("format"))), f"The cache in {server.place}")
        except BaseException:
            server.close()
            raise
        self.replies = ValkeyTable(server, "replies")
        self.batches = _BatchTable(server, "batches")
        self._keys = [_name("claims"), _name("leases"), _name("doubts")]
        self._holder = f"{secrets.token_hex(8)} {this_process()}"
        self._lease_s = lease_s
        self._closed = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)
        self._renewing.start()

    def claim(self, keys: Sequence[str]) -> list[str]:
        granted = self._server.run(_CLAIM, self._keys, self._holder, self._lease_s, *keys)
        return [keys[index] for index in granted]

    def release(self, keys: Collection[str]) -> None:
        self._server.run(_RELEASE, self._keys[:1], self._holder, *keys)

    def holders(self, keys: Sequence[str]) -> set[str]:
        holders = {holder.decode() for holder in self._server.do("HMGET", self._keys[0], *keys) if holder}
        return {holder.partition(" ")[2] or "another run" for holder in holders - {self._holder}}

    def limiter(self, quota: str, clock: Clock) -> ValkeyLimiter:
        return ValkeyLimiter(self._server, quota, clock)

    def ledger(self, name: str) -> ValkeyLedger:
        return ValkeyLedger(self._server, name)

    def close(self) -> None:
        self._closed.set()
        self._renewing.join()
        with suppress(JudgeEngineError):  # The lease then runs out by itself.
            self._server.do("HDEL", self._keys[1], self._holder)
        self._server.close()

    def _renew(self) -> None:
        while not self._closed.wait(self._lease_s / 6):
            with suppress(JudgeEngineError):
                self.claim([])


def _check_settings(server: _Server) -> None:
    info = server.do("INFO")
    if info.get("loading"):  # Meanwhile it reports that it does not persist.
        raise UnavailableError(f"{server.place} is loading its data. Run again in a moment.")
    if info.get("cluster_enabled"):
        raise InputError(f"{server.place} is part of a cluster. Use a server with `cluster-enabled` no.")
    # The other policies evict only keys that expire, and ours never do.
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise InputError(
            f"{server.place} may evict paid replies. Change `maxmemory-policy` from {policy} to noeviction."
        )
    if not info.get("aof_enabled"):
        raise InputError(f"{server.place} would lose paid replies in a crash. Set `appendonly` to yes.")
