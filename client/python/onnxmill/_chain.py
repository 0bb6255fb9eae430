"""Passes as Python objects, or as the command line writes them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from onnxmill._errors import error, quote
from onnxmill.v1 import job_pb2

_Value = str | int | float | bool

_WORD = r"([A-Za-z0-9_-]+)"
_QUOTED = r"""(["'])((?:\\.|(?!\1)[^\\])*)\1"""


class Pass:
    """A pass with options: `Pass("fix_shapes", dim=["batch:1", "length:128"])`.

    A list repeats its key. Values need no quoting.
    """

    def __init__(self, name: str, /, **options: _Value | Sequence[_Value]) -> None:
        self.name = name
        self.options = options

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.options.items())
        return f"Pass({self.name!r}{options})"


def to_messages(passes: str | Pass | Iterable[str | Pass]) -> list[job_pb2.Pass]:
    chain: list[job_pb2.Pass] = []
    try:
        for step in [passes] if isinstance(passes, str | Pass) else passes:
            chain += [_to_message(step)] if isinstance(step, Pass) else _Parser(step).passes()
    except UnicodeError as cause:
        raise error("BAD_USAGE", "the chain is not valid UTF-8.") from cause
    return chain


def _to_message(step: Pass) -> job_pb2.Pass:
    message = job_pb2.Pass(name=step.name)
    for key, values in step.options.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if not isinstance(value, _Value):
                raise error(
                    "BAD_USAGE",
                    f"the option {key} of {step.name} is {quote(repr(value))}.\n"
                    "Give a string, a number, a bool or a list of them.",
                )
            text = str(value).lower() if isinstance(value, bool) else str(value)
            message.options.add(key=key, value=text)
    return message


class _Parser:
    """Checks only the syntax. The server knows the passes and their options."""

    def __init__(self, text: str) -> None:
        self._rest = text

    def passes(self) -> Iterator[job_pb2.Pass]:
        while not self._take(r"\Z"):
            step = job_pb2.Pass(name=self._need(_WORD, "the name of a pass")[1])
            if self._take(r"\("):
                while not self._take(r"\)"):
                    key = self._need(_WORD, 'an option as key=value, or ")"')[1]
                    step.options.add(key=key, value=self._value() if self._take("=") else "true")
                    self._need(r",|(?=\))", 'a comma or ")" (quote a value that has either)')
            self._need(r",|\Z", "a comma between passes")
            yield step

    def _value(self) -> str:
        if quoted := self._take(_QUOTED):
            return re.sub(rf"\\([\\{quoted[1]}])", r"\1", quoted[2])
        plain = self._need(r"""(?!["'])([^,()]*)""", "a value that ends with a quote")
        return plain[1].rstrip(" \t\n\v\f\r")

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.match(rf"\s*+(?:{pattern})", self._rest, re.ASCII | re.DOTALL):
            self._rest = self._rest[found.end() :]
        return found

    def _need(self, pattern: str, what: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise error(
            "BAD_USAGE",
            f"the chain needs {what} at {quote(self._rest) if self._rest else 'its end'}.\n"
            "A chain reads like this: infer_shapes, compress_weights(min_bytes=1KiB)",
        )
