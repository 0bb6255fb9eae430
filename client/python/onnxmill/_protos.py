"""Takes a ModelProto of any size to files and back, by protobuf's reflection and without onnx."""

import math
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from google.protobuf.message import EncodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

from onnxmill._errors import error, file_errors

_Proto = TypeVar("_Proto", bound=Message)

_MAX_MESSAGE_BYTES = (1 << 31) - 1
# So many weights may well pass that. Trying would cost twice their size in memory.
_MANY_WEIGHTS = 1 << 29
_MIN_EXTERNAL_BYTES = 1024
_EXTERNAL = 1  # TensorProto.DataLocation
_TENSOR = "TensorProto"
_HOLDERS = {"ModelProto", "GraphProto", "FunctionProto", "NodeProto", "AttributeProto"}


def is_model(value: object) -> bool:
    return isinstance(value, Message) and value.DESCRIPTOR.name == "ModelProto"


def save(model: Any, path: Path) -> None:
    """With a data file beside it, if one message cannot hold it."""
    with file_errors("write", path):
        if (content := _serialized(model)) is None:
            # Tensors that were never loaded still name a data file, which must not be this one.
            with path.with_name(f"{uuid.uuid4().hex}.data").open("wb") as data:
                _copy_without_weights(model, graph := type(model)(), data)
            content = _serialized(graph, is_worth_trying=True)
        if content is None:
            raise error(
                "LIMIT_EXCEEDED",
                "the model has more than 2 GiB outside the raw_data of its tensors.\n"
                "Make its tensors with onnx.numpy_helper.from_array.",
            )
        path.write_bytes(content)


def load(kind: type[_Proto], path: Path, *, has_external_data: bool) -> _Proto:
    """For a model that the engine wrote."""
    with file_errors("read", path):
        model = kind.FromString(path.read_bytes())
        for tensor in _tensors(model) if has_external_data else ():
            if tensor.data_location != _EXTERNAL:
                continue
            place = {entry.key: entry.value for entry in tensor.external_data}
            with path.with_name(place["location"]).open("rb") as data:
                data.seek(int(place.get("offset", 0)))
                tensor.raw_data = data.read(int(place["length"]))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model


def _serialized(model: Any, *, is_worth_trying: bool = False) -> bytes | None:
    weights = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
    if weights >= _MANY_WEIGHTS and not is_worth_trying:
        return None
    try:
        content: bytes = model.SerializeToString()
    except (EncodeError, ValueError):
        return None
    return content if len(content) <= _MAX_MESSAGE_BYTES else None


def _copy_without_weights(source: Any, target: Any, data: BinaryIO) -> None:
    kind = source.DESCRIPTOR.name
    if kind != _TENSOR and kind not in _HOLDERS:
        target.CopyFrom(source)
        return
    if len(UnknownFieldSet(source)) > 0:
        raise error(
            "INVALID_MODEL",
            f"a {kind} has fields that the installed onnx does not know, which a model of this "
            "size would lose here.\nUpgrade onnx, or give the model's path to onnxmill.convert.",
        )
    target.SetInParent()
    weights = b""
    for field, value in source.ListFields():
        if field.name == "raw_data" and len(value) >= _MIN_EXTERNAL_BYTES:
            weights = value
        elif field.message_type and field.is_repeated:
            for entry in value:
                _copy_without_weights(entry, getattr(target, field.name).add(), data)
        elif field.message_type:
            _copy_without_weights(value, getattr(target, field.name), data)
        elif field.is_repeated:
            getattr(target, field.name).extend(value)
        else:
            setattr(target, field.name, value)
    if weights:
        place = {"location": Path(data.name).name, "offset": data.tell(), "length": len(weights)}
        target.ClearField("external_data")
        for key, text in place.items():
            target.external_data.add(key=key, value=str(text))
        target.data_location = _EXTERNAL
        data.write(weights)


def _tensors(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR.name == _TENSOR:
        yield message
    elif message.DESCRIPTOR.name in _HOLDERS:
        for field, value in message.ListFields():
            if field.message_type:
                for entry in value if field.is_repeated else [value]:
                    yield from _tensors(entry)
