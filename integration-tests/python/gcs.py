"""A stand-in for Google Cloud Storage, which has no emulator of its XML API.

It keeps objects in memory, and answers the calls that `object_store` makes: listings, ranged and
conditional reads, conditional writes and copies, multipart uploads, and batches of deletions.
"""

import itertools
import json
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

HOST = "127.0.0.1"


class Object(NamedTuple):
    content: bytes
    generation: int

    @property
    def tag(self) -> str:
        return f'"{self.generation}"'

    @property
    def headers(self) -> dict[str, str]:
        modified = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        return {"ETag": self.tag, "x-goog-generation": str(self.generation), **modified}


Answer = tuple[int, dict[str, str], bytes]


def element(name: str, **children: object) -> str:
    inner = "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in children.items())
    return f"<{name}>{inner}</{name}>"


def error(status: int, code: str) -> Answer:
    return status, {}, element("Error", Code=code).encode()


class Server:
    def __init__(self) -> None:
        self.port, self.key_id, self.secret = 0, secrets.token_hex(10), secrets.token_hex(20)
        self.objects: dict[str, Object] = {}
        self.uploads: dict[str, dict[int, bytes]] = {}
        self.generations = itertools.count(1)
        self.lock = threading.RLock()

    def environment(self, port: int) -> dict[str, str]:
        account = {"private_key": "", "private_key_id": self.key_id, "client_email": ""}
        local = {"gcs_base_url": f"http://{HOST}:{port}", "disable_oauth": True}
        return {
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps({**account, **local}),
            "GOOGLE_BEARER_TOKEN": self.secret,
            "GOOGLE_ALLOW_HTTP": "true",
        }

    def new_bucket(self) -> str:
        return f"bucket-{secrets.token_hex(4)}"

    def put(self, path: str, content: bytes) -> None:
        with self.lock:
            self.objects[path] = Object(content, next(self.generations))

    def keys(self, path: str) -> list[str]:
        with self.lock:
            return sorted(it for it in self.objects if it.startswith(f"{path}/"))

    def answer(self, method: str, url: str, headers: Message, body: bytes) -> Answer:
        path = unquote(urlsplit(url).path[1:])
        query = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
        if headers["Authorization"] != f"Bearer {self.secret}":
            return error(401, "AuthenticationRequired")
        if path == "batch/storage/v1":
            return self.delete_batch(body.decode())
        if "list-type" in query:
            return self.listing(path, query)
        if "uploads" in query or "uploadId" in query:
            return self.multipart(method, path, query, body)
        if method == "PUT":
            return self.write(path, headers, body)
        return self.read(path, headers)

    def listing(self, bucket: str, query: dict[str, str]) -> Answer:
        prefix, entries = query.get("prefix", ""), {}
        for key in (path.removeprefix(f"{bucket}/") for path in self.keys(bucket)):
            if not key.startswith(prefix) or key <= query.get("start-after", ""):
                continue
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and "delimiter" in query:
                entries[f"{first}/"] = element("CommonPrefixes", Prefix=f"{prefix}{first}/")
            else:
                found = self.objects[f"{bucket}/{key}"]
                about = {"Size": len(found.content), "LastModified": "2024-01-01T00:00:00Z"}
                entries[key] = element("Contents", Key=key, ETag=found.tag, **about)
        by_kind = "".join(sorted(entries.values()))
        return 200, {}, f"<ListBucketResult>{by_kind}</ListBucketResult>".encode()

    def read(self, path: str, headers: Message) -> Answer:
        if not (found := self.objects.get(path)):
            return error(404, "NoSuchKey")
        if headers.get("If-Match", found.tag) != found.tag:
            return error(412, "PreconditionFailed")
        if not headers["Range"]:
            return 200, found.headers, found.content
        first, last = map(int, headers["Range"].removeprefix("bytes=").split("-"))
        part = found.content[first : last + 1]
        span = f"bytes {first}-{first + len(part) - 1}/{len(found.content)}"
        return 206, {**found.headers, "Content-Range": span}, part

    def write(self, path: str, headers: Message, body: bytes) -> Answer:
        if source := headers["x-goog-copy-source"]:
            if not (found := self.objects.get(unquote(source))):
                return error(404, "NoSuchKey")
            body = found.content
        if headers["x-goog-if-generation-match"] == "0" and path in self.objects:
            return error(412, "PreconditionFailed")
        self.put(path, body)
        return 200, self.objects[path].headers, b""

    def multipart(self, method: str, path: str, query: dict[str, str], body: bytes) -> Answer:
        if "uploads" in query:
            self.uploads[upload := secrets.token_hex(8)] = {}
            return 200, {}, element("InitiateMultipartUploadResult", UploadId=upload).encode()
        if query["uploadId"] not in self.uploads:
            return error(404, "NoSuchUpload")
        if method == "PUT":
            self.uploads[query["uploadId"]][int(query["partNumber"])] = body
            return 200, {"ETag": f'"{query["partNumber"]}"'}, b""
        parts = self.uploads.pop(query["uploadId"])
        if method == "DELETE":
            return 204, {}, b""
        self.put(path, b"".join(parts[number] for number in sorted(parts)))
        done = element("CompleteMultipartUploadResult", ETag=self.objects[path].tag)
        return 200, {}, done.encode()

    def delete_batch(self, batch: str) -> Answer:
        answer, call = "", r"(?is)content-id: <(.+?)>.+?DELETE /storage/v1/b/(\S+?)/o/(\S+)"
        for label, bucket, key in re.findall(call, batch):
            was_there = self.objects.pop(unquote(f"{bucket}/{key}"), None)
            status = "204 No Content" if was_there else "404 Not Found"
            head = f"Content-Type: application/http\r\nContent-ID: <response-{label}>"
            answer += f"--part\r\n{head}\r\n\r\nHTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n\r\n"
        kind = {"Content-Type": "multipart/mixed; boundary=part"}
        return 200, kind, f"{answer}--part--\r\n".encode()


@contextmanager
def serve() -> Iterator[Server]:
    store = Server()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # A client may be killed at any point.
            with suppress(OSError):
                super().handle()

        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with store.lock:
                status, headers, body = store.answer(self.command, self.path, self.headers, body)
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        store.port = server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield store
        finally:
            server.shutdown()
