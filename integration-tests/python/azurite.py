"""Microsoft's emulator of Azure Blob Storage on loopback. `azurite-blob` must be on the PATH."""

import base64
import os
import secrets
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from azure.storage.blob import BlobServiceClient

import launcher

HOST = "127.0.0.1"
LISTENING = f"successfully listens on http://{HOST}:"


class Server:
    def __init__(self, port: int, account: str, key: str) -> None:
        # A key has no name of its own, and the account's is no secret.
        self.port, self.account, self.key_id, self.secret = port, account, key, key
        credential = {"account_name": account, "account_key": key}
        self.client = BlobServiceClient(f"http://{HOST}:{port}/{account}", credential)

    def environment(self, port: int) -> dict[str, str]:
        """Not the client's emulator mode, which takes other paths than it does for Azure."""
        return {
            "AZURE_STORAGE_ACCOUNT_NAME": self.account,
            "AZURE_STORAGE_ACCOUNT_KEY": self.secret,
            "AZURE_STORAGE_ENDPOINT": f"http://{HOST}:{port}/{self.account}",
            "AZURE_ALLOW_HTTP": "true",
        }

    def new_bucket(self) -> str:
        return self.client.create_container(f"bucket-{secrets.token_hex(4)}").container_name

    def put(self, path: str, content: bytes) -> None:
        self.client.get_blob_client(*path.split("/", 1)).upload_blob(content, overwrite=True)

    def keys(self, path: str) -> list[str]:
        bucket, _, prefix = f"{path}/".partition("/")
        names = self.client.get_container_client(bucket).list_blob_names(name_starts_with=prefix)
        return [f"{bucket}/{name}" for name in names]


@contextmanager
def serve() -> Iterator[Server]:
    account, key = f"tests{secrets.token_hex(6)}", base64.b64encode(os.urandom(32)).decode()
    flags = ["--blobHost", HOST, "--blobPort", "0", "--inMemoryPersistence", "--silent"]
    flags += ["--disableTelemetry", "--skipApiVersionCheck"]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "azurite.log")
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["azurite-blob", *flags],
                cwd=folder,
                stdout=output,
                stderr=output,
                env={**os.environ, "AZURITE_ACCOUNTS": f"{account}:{key}"},
            ) as child,
        ):
            try:
                port = launcher.wait_for(lambda: log.read_text().partition(LISTENING)[2], "Azurite")
                yield Server(int(port.split()[0]), account, key)
            finally:
                child.kill()
