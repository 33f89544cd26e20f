"""Paths in object storage, which answer like local ones from a few listings.

fsspec does the talking, so credentials and endpoints are set as for s3fs, gcsfs and adlfs.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeAlias

from judge_engine.errors import InputError, MissingExtraError

URL = r"^[A-Za-z][A-Za-z0-9+.-]+://"

Stamp: TypeAlias = tuple[int, int, int] | None
"""The size of a file, and two numbers that change when it does. None if there is no such file."""

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "az": "azure", "abfs": "azure", "abfss": "azure"}


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(re.match(URL, given))


@dataclass
class _Listings:
    """What has been listed in one reading of the logs, by key."""

    objects: dict[str, Stamp] = field(default_factory=dict)
    folders: dict[str, set[str]] = field(default_factory=dict)
    trees: list[str] = field(default_factory=list)
    """Prefixes below which everything is known, so that what is not listed does not exist."""

    def add_tree(self, root: str, entries: Iterable[tuple[str, Stamp]]) -> None:
        self.trees.append(f"{root}/")
        for key, stamp in entries:
            self.objects[key] = stamp
            while len(key) > len(root):
                key, _, name = key.rpartition("/")
                self.folders.setdefault(key, set()).add(name)

    def covers(self, key: str) -> bool:
        return f"{key}/".startswith(tuple(self.trees))


@dataclass(frozen=True)
class ObjectPath:
    """An object or a prefix, with the methods of `Path` that reading logs takes."""

    bucket: str
    """With its scheme, as in `s3://logs`."""
    key: str
    """With a slash before it, or "" for the whole bucket."""
    _listings: _Listings = field(default_factory=_Listings, compare=False, repr=False)

    @classmethod
    def from_url(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        bucket, slash, key = rest.rstrip("/").partition("/")
        if scheme not in _EXTRAS or not bucket or re.search(r"[*?\[]", bucket):
            raise InputError(
                f"Cannot read {url}. Give a local path, or s3://, gs:// or az:// and a bucket's whole name."
            )
        return cls(f"{scheme}://{bucket}", slash + key)

    def __str__(self) -> str:
        return self.bucket + self.key

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets this object's stamp, and not the listing of every other."""
        own = {self.key: self._listings.objects[self.key]} if self.key in self._listings.objects else {}
        return ObjectPath, (self.bucket, self.key, _Listings(own))

    def __truediv__(self, name: str) -> "ObjectPath":
        key = f"{self.key}/{name}"
        return self._at(posixpath.normpath(key).rstrip("/") if {".", ".."} & set(name.split("/")) else key)

    def at(self, url: str) -> "ObjectPath":
        """Another path in this bucket, which shares what has been listed."""
        return self._at(url.removeprefix(self.bucket))

    def _at(self, key: str) -> "ObjectPath":
        return ObjectPath(self.bucket, key, self._listings)

    @property
    def parent(self) -> "ObjectPath":
        return self._at(self.key.rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.name).suffixes

    def match(self, pattern: str) -> bool:
        return PurePosixPath(str(self)).match(pattern)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        return self._object_stamp() is not None

    def is_dir(self) -> bool:
        return bool(self._names())

    def iterdir(self) -> list["ObjectPath"]:
        return [self._at(f"{self.key}/{name}") for name in sorted(self._names())]

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        """As in a shell, a wildcard does not match a leading dot."""
        first, _, rest = pattern.partition("/")
        if first == "**":
            yield from self.glob(rest) if rest else [self]
        for child in self.iterdir():
            if child.name.startswith(".") and not first.startswith("."):
                continue
            if first == "**":
                yield from child.glob(pattern)
            elif fnmatchcase(child.name, first):
                yield from child.glob(rest) if rest else [child]

    def stamp(self) -> Stamp:
        """A folder's changes when a name in it comes or goes."""
        return self._object_stamp() or (_stamp(0, sorted(names)) if (names := self._names()) else None)

    def list_tree(self) -> None:
        """List all that lies at or below this path, so that questions about it take no request."""
        with self._storage() as storage:
            found = storage.find(str(self), detail=True)
            # Of a single object, adlfs gives the name without the details.
            entries = list(_entries(found.values() if isinstance(found, dict) else map(storage.info, found)))
        self._listings.add_tree(self.key, ((key, stamp) for key, stamp in entries if stamp))

    def download(self, to: Path, most_bytes: int | None = None) -> None:
        with self._storage() as storage:
            if most_bytes is None:
                storage.get_file(str(self), str(to))
            else:
                to.write_bytes(storage.cat_file(str(self), start=0, end=most_bytes))

    def _object_stamp(self) -> Stamp:
        known = self._listings
        if self.key not in known.objects and not known.covers(self.key):
            self.parent._names()
        return known.objects.get(self.key)

    def _names(self) -> set[str]:
        known = self._listings
        if self.key not in known.folders and not known.covers(self.key) and self.key not in known.objects:
            with self._storage() as storage:
                try:
                    entries = dict(_entries(storage.ls(str(self), detail=True)))
                except FileNotFoundError:
                    entries = {}
            known.objects |= {key: stamp for key, stamp in entries.items() if stamp}
            known.folders[self.key] = {key.rpartition("/")[2] for key in entries if key != self.key}
        return known.folders.get(self.key, set())

    @contextmanager
    def _storage(self) -> Iterator[Any]:
        scheme = self.bucket.partition(":")[0]
        try:
            import fsspec

            # Its own cache of listings would outlive this reading, and hide a log that has since changed.
            yield fsspec.filesystem("abfs" if scheme == "abfss" else scheme, use_listings_cache=False)
        except ImportError as error:
            raise MissingExtraError(f"Reading {self}", _EXTRAS[scheme]) from error
        except Exception as error:  # Each vendor's library has errors of its own.
            said = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            reason = "it was not found" if isinstance(error, FileNotFoundError) else said
            raise InputError(
                f"Cannot read {self}: {reason}. Check the path, your credentials and the connection."
            ) from error


Location: TypeAlias = Path | ObjectPath


def _entries(listed: Iterable[dict[str, Any]]) -> Iterator[tuple[str, Stamp]]:
    """Keys with their stamps. A folder has none, nor has the empty object that marks one."""
    for entry in listed:
        is_object = entry["type"] == "file" and not entry["name"].endswith("/")
        _, slash, key = entry["name"].strip("/").partition("/")
        version = entry.get("ETag") or entry.get("generation") or entry.get("etag")
        yield slash + key, _stamp(int(entry["size"]), str(version).strip('"')) if is_object else None


def _stamp(size: int, version: object) -> Stamp:
    return size, int.from_bytes(sha256(repr(version).encode()).digest()[:7]), 0
