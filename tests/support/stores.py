"""SeaweedFS on loopback, as a store that speaks S3's protocol."""

import contextlib
import json
import os
import socket
import uuid
from pathlib import Path
from typing import Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.commands import SOURCE
from tests.support.service import Daemon

WEED = SOURCE / ".deps" / "stores" / "bin" / "weed"
KEY, SECRET = "dummy-key", "dummy-secret"


def environment_for(endpoint: str) -> dict[str, str]:
    """With dummy keys and none of the caller's, and so that nothing asks a metadata address."""
    own = ("AWS_", "HF_", "GS_", "ONNXMILL_")
    kept = {
        name: it
        for name, it in os.environ.items()
        if not name.startswith(own) and not name.lower().endswith("_proxy")
    }
    return kept | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "HF_ENDPOINT": endpoint,
        "HF_TOKEN_PATH": os.devnull,
        "STORAGE_EMULATOR_HOST": endpoint,
    }


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [it.getsockname()[1] for it in held]


class Store(Daemon):
    def __init__(self, folder: Path, host: str = "127.0.0.1") -> None:
        folder.mkdir(exist_ok=True)
        keys = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (config := folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        flags = [f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        flags += ["-s3", f"-s3.config={config}", f"-s3.ip.bind={host}", "-s3.port.iceberg=0"]
        flags += ["-master.volumeSizeLimitMB=1024", "-volume.max=0", "-volume.preStopSeconds=0"]
        super().__init__([WEED, "server", *flags, *(f"-{k}={it}" for k, it in ports.items())])
        self.endpoint = f"http://{host}:{ports['s3.port']}"
        self.environment = environment_for(self.endpoint)
        settings = Config(
            signature_version="s3v4",
            s3={"addressing_style": "path"},
            request_checksum_calculation="when_required",
            retries={"total_max_attempts": 1},
            proxies={},
        )
        self.client: Any = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint, config=settings
        )
        self.wait_until(self._is_ready)

    def _is_ready(self) -> bool:
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="models")
            self.client.put_object(Bucket="models", Key="ready", Body=bytes(10_000))
        except (BotoCoreError, ClientError):
            return False
        return True

    def stop(self) -> int:
        self.process.kill()  # It takes long to stop, and has nothing to keep.
        return self.process.wait()

    def new_prefix(self) -> "Prefix":
        return Prefix(self.client, f"{uuid.uuid4().hex[:8]}/")


class Prefix:
    """A folder of the bucket."""

    def __init__(self, client: Any, key: str) -> None:
        self._client, self.key = client, key
        self.url = f"s3://models/{key}"

    def __truediv__(self, name: str) -> "Prefix":
        return Prefix(self._client, f"{self.key}{name}/")

    def put(self, name: str, content: bytes) -> str:
        self._client.put_object(Bucket="models", Key=self.key + name, Body=content)
        return self.url + name

    def upload(self, folder: Path) -> str:
        for file in folder.rglob("*"):
            if file.is_file():
                key = f"{self.key}{file.relative_to(folder)}"
                # SeaweedFS drops some of many parts that come at once.
                self._client.upload_file(
                    file, "models", key, Config=TransferConfig(use_threads=False)
                )
        return self.url

    def names(self) -> list[str]:
        found = self._client.list_objects_v2(Bucket="models", Prefix=self.key).get("Contents", [])
        return [it["Key"].removeprefix(self.key) for it in found if not it["Key"].endswith("/")]

    def stream(self, name: str) -> Any:
        return self._client.get_object(Bucket="models", Key=self.key + name)["Body"]

    def etag(self, name: str) -> str:
        return str(self._client.head_object(Bucket="models", Key=self.key + name)["ETag"])

    def tree(self) -> dict[str, bytes]:
        return {name: self.stream(name).read() for name in self.names()}

    def delete(self, *names: str) -> None:
        for name in names or self.names():
            self._client.delete_object(Bucket="models", Key=self.key + name)

    def open_uploads(self) -> list[str]:
        found = self._client.list_multipart_uploads(Bucket="models").get("Uploads", [])
        return [it["Key"] for it in found if it["Key"].startswith(self.key)]
