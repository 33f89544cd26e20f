"""As much of S3 as listing and downloading take, on loopback, over a folder."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


class Bucket(ThreadingHTTPServer):
    """`s3://lab` holds the files of `folder`. `sent` has the key and the size of each download."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.sent, self.listings = folder, [], 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def objects(self):
        files = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in files}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        bucket, _, key = unquote(url.path[1:]).partition("/")
        objects = self.server.objects()
        if bucket != "lab":
            self.answer(403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
        elif not key:
            self.server.listings += 1
            self.answer(200, _listing(objects, dict(parse_qsl(url.query))).encode())
        elif key not in objects:
            self.answer(404, b"<Error><Code>NoSuchKey</Code></Error>")
        else:
            start, end = re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
            body = objects[key][int(start) : int(end) + 1 if end else None]
            self.server.sent += [(key, len(body))] * (self.command == "GET")
            self.answer(200, body, ETag=_etag(objects[key]))

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


def _etag(body):
    return f'"{hashlib.md5(body).hexdigest()}"'


def _listing(objects, query):
    prefix, entries = query.get("prefix", ""), {}
    for key, body in objects.items():
        name, slash, _ = key.removeprefix(prefix).partition("/")
        if key.startswith(prefix) and slash and query.get("delimiter"):
            entries[name] = f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
        elif key.startswith(prefix):
            fields = f"<Key>{escape(key)}</Key><Size>{len(body)}</Size><ETag>{_etag(body)}</ETag>"
            entries[key] = f"<Contents>{fields}</Contents>"
    listed = "".join(entries.values())
    return f"<ListBucketResult><KeyCount>{len(entries)}</KeyCount>{listed}</ListBucketResult>"
