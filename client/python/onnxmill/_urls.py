"""Files in a store. Only the engine reads and writes those, so their URLs stay text here."""

import os
import re
from pathlib import Path

from onnxmill._access import StrPath
from onnxmill._errors import encoded, error, quote

# A URL, or a path on a disk.
Place = Path | str

# Path takes one of the two slashes away.
_URL = re.compile("(s3|gs|hf|https?)://?", re.IGNORECASE)


def is_url(path: StrPath) -> bool:
    return bool(_URL.match(os.fspath(path)))


def place_of(path: StrPath) -> Place:
    text = os.fspath(path)
    if found := _URL.match(text):
        return f"{found[1]}://{text[found.end() :]}"
    if b"://" in encoded(path) and not Path(path).parent.exists():
        raise error(
            "BAD_PATH",
            f"{quote(text.partition('://')[0] + '://')} begins a URL of a kind that onnxmill does "
            "not take.\nUse s3://, gs://, hf:// or https://.",
        )
    return Path(path)
