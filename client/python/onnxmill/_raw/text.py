"""Text, as tokenizer.json turns it into tokens."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from onnxmill._errors import error, quote
from onnxmill._raw import Arrays, Pending
from onnxmill._raw.settings import Preparation, Shapes
from onnxmill._raw.text_files import read_texts

# A longer text is cut, also where the model would take it: its scores take gigabytes.
_MOST_TOKENS = 2048


def samples(files: list[Path], settings: Preparation, shapes: Shapes) -> Iterator[Pending]:
    tokenizer = _tokenizer(settings, shapes)

    def arrays(texts: list[str]) -> Arrays:
        it = tokenizer.encode(*texts)
        rows = {
            "input_ids": it.ids,
            "attention_mask": it.attention_mask,
            "token_type_ids": it.type_ids,
        }
        return {name: np.array([row], np.int64) for name, row in rows.items()}

    for file in files:
        for line, texts in read_texts(file):
            yield f"{file.name}, line {line}", partial(arrays, texts)


def _tokenizer(settings: Preparation, shapes: Shapes) -> Any:
    path = settings.require("tokenizer.json")
    try:
        tokenizer = Tokenizer.from_buffer(path.read_bytes())
    except (OSError, ValueError) as cause:
        raise error("BAD_SAMPLE", f"{quote(path)} is no tokenizer: {cause}") from None
    own, model = settings.config("tokenizer_config.json"), settings.config("config.json")
    dims = (shapes.get("input_ids") or next(iter(shapes.values()))).dims if shapes else []
    fixed = dims[-1] if len(dims) == 2 else None
    limits = [
        fixed,
        own.get("model_max_length"),
        model.get("max_position_embeddings"),
        model.get("n_positions"),
        _MOST_TOKENS,
    ]
    # As in Transformers, the file's own padding and truncation count for nothing.
    length = min(it for it in limits if isinstance(it, int) and it > 0)
    tokenizer.enable_truncation(length, direction=own.get("truncation_side", "right"))
    tokenizer.no_padding()
    if fixed:
        pad = own.get("pad_token") or ""
        tokenizer.enable_padding(
            direction=own.get("padding_side", "right"),
            pad_id=tokenizer.token_to_id(pad["content"] if isinstance(pad, dict) else pad) or 0,
            length=fixed,
        )
    return tokenizer
