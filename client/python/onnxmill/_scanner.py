"""Finds the data files that a model names, by walking protobuf's wire format past the weights."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from onnxmill._errors import Error, error, quote

# The ways to a tensor in onnx.proto: for each message, the fields that lead there.
_CHILDREN = {
    "model": {7: "graph", 20: "training_info", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "training_info": {1: "graph", 2: "graph"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14
_VARINT, _FIXED64, _BYTES, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_FIXED_SIZES = {_FIXED64: 8, _FIXED32: 4}
_LOCATION_KEY = b"location"
# Protobuf reads nothing deeper.
_MAX_DEPTH = 100
# Nothing longer can be a path.
_MAX_ENTRY_BYTES = 8192
# Searching a message of this size is quicker than walking it.
_SMALL_MESSAGE_BYTES = 8192


class _Field(NamedTuple):
    number: int
    type: int
    # A varint's value, or the size of the content, which ends at `end`.
    value: int
    end: int


def external_locations(file: BinaryIO, name: str) -> list[bytes]:
    """Each location once, in the order of the file."""
    return _Scanner(file, name).run()


class _Scanner:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = quote(name)
        self._size = file.seek(0, os.SEEK_END)
        self._locations: dict[bytes, None] = {}
        self._has_graph = False

    def run(self) -> list[bytes]:
        head = self._read(0, 32)
        # Every writer puts ir_version first.
        begins_as_a_model = head.startswith(b"\x08")
        try:
            self._scan("model", 0, self._size, 0)
        except Error:
            if begins_as_a_model or self._has_graph:
                raise
        if self._has_graph:
            return list(self._locations)
        if begins_as_a_model:
            raise error(
                "TRUNCATED_MODEL",
                f"{self._name} has no graph.\n"
                "It is cut short, or it is not a model but a single tensor.",
            )
        looks = f"begins with {head!r}" if head else "is empty"
        raise error(
            "NOT_A_MODEL",
            f"{self._name} is not an ONNX model: it {looks}.\n"
            "Give the .onnx file; its data files are found from it.",
        )

    def _scan(self, kind: str, start: int, end: int, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise error(
                "LIMIT_EXCEEDED",
                f"{self._name} has more nested graphs than protobuf can read.\n"
                "Flatten its control flow.",
            )
        children = _CHILDREN[kind]
        for number, wire_type, size, stop in self._fields(start, end):
            if wire_type != _BYTES or (child := children.get(number)) is None:
                continue
            if kind == "model" and child == "graph":
                self._has_graph = True
            if size <= _SMALL_MESSAGE_BYTES and _LOCATION_KEY not in self._read(stop - size, size):
                continue
            if child == "tensor":
                self._scan_tensor(stop - size, stop)
            else:
                self._scan(child, stop - size, stop, depth + 1)

    def _scan_tensor(self, start: int, end: int) -> None:
        is_external, location = False, None
        for number, wire_type, value, stop in self._fields(start, end):
            if number == _DATA_LOCATION and wire_type == _VARINT:
                is_external = value == 1
            if number == _EXTERNAL_DATA and wire_type == _BYTES:
                entry = {
                    part.number: self._read(
                        part.end - part.value, min(part.value, _MAX_ENTRY_BYTES)
                    )
                    for part in self._fields(stop - value, stop)
                    if part.type == _BYTES and part.number <= 2
                }
                if entry.get(1) == _LOCATION_KEY:
                    location = entry.get(2, b"")
        if is_external and location is not None:
            self._locations[location] = None

    def _fields(self, offset: int, end: int) -> Iterator[_Field]:
        groups = 0  # ONNX has none, but an unknown field may be one.
        while offset < end or groups:
            start = self._file.seek(offset)
            tag, offset = self._varint(offset, end)
            number, wire_type = tag >> 3, tag & 7
            groups += (wire_type == _GROUP_START) - (wire_type == _GROUP_END)
            if number == 0 or tag >> 32 or wire_type > _FIXED32 or groups < 0:
                raise self._damaged("no valid field", start)
            value = _FIXED_SIZES.get(wire_type, 0)
            if wire_type in (_VARINT, _BYTES):
                value, offset = self._varint(offset, end)
            if wire_type != _VARINT:
                offset += value
            if offset > end:
                raise self._overrun(start, offset, end)
            if not groups:
                yield _Field(number, wire_type, value, offset)

    def _varint(self, offset: int, end: int) -> tuple[int, int]:
        """Reads from the file's position, which is `offset`."""
        value = 0
        for i in range(10):
            if offset + i >= end or not (byte := self._file.read(1)):
                raise self._overrun(offset, end + 1, end)
            value |= (byte[0] & 0x7F) << (7 * i)
            if byte[0] < 0x80:
                return value, offset + i + 1
        raise self._damaged("a number that never ends", offset)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _overrun(self, offset: int, needed: int, end: int) -> Error:
        if end < self._size:
            return self._damaged("a field that overruns its parent", offset)
        return error(
            "TRUNCATED_MODEL",
            f"{self._name} has {self._size} bytes, but its content needs at least {needed}.\n"
            "The file is cut short: download or export it again.",
        )

    def _damaged(self, what: str, offset: int) -> Error:
        return error(
            "INVALID_MODEL",
            f"{self._name} has {what} at byte {offset}.\n"
            "The file is damaged: download or export it again.",
        )
