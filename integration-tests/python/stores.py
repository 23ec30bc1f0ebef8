"""A bucket in each cloud's store, behind a proxy that can misbehave."""

import atexit
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import azurite
import gcs
import proxy
import seaweed


class Server(Protocol):
    """Takes paths as `bucket/key`."""

    @property
    def port(self) -> int: ...
    @property
    def key_id(self) -> str: ...
    @property
    def secret(self) -> str: ...
    def environment(self, port: int) -> dict[str, str]: ...
    def new_bucket(self) -> str: ...
    def put(self, path: str, content: bytes) -> None: ...
    def keys(self, path: str) -> list[str]: ...


SERVE: dict[str, Callable[[], AbstractContextManager[Server]]] = {
    "s3": seaweed.serve,
    "gs": gcs.serve,
    "az": azurite.serve,
}


@dataclass(frozen=True)
class Bucket:
    scheme: str
    name: str
    server: Server
    proxy: proxy.Proxy

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.name}"

    def put(self, key: str, content: bytes) -> None:
        self.server.put(f"{self.name}/{key}", content)

    def upload(self, folder: Path, prefix: str) -> None:
        for file in filter(Path.is_file, folder.rglob("*")):
            self.put(f"{prefix}/{file.relative_to(folder)}", file.read_bytes())

    def keys(self, prefix: str = "") -> list[str]:
        found = self.server.keys(f"{self.name}/{prefix}".rstrip("/"))
        return [path.removeprefix(f"{self.name}/") for path in found]


@functools.cache
def server(scheme: str) -> Server:
    """One for all modules, since it takes seconds to start."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(SERVE[scheme]())


@contextmanager
def new_bucket(scheme: str) -> Iterator[Bucket]:
    with proxy.before(server(scheme).port) as between:
        yield Bucket(scheme, server(scheme).new_bucket(), server(scheme), between)
