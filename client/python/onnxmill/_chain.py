"""Passes as Python objects, or as the command line writes them."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path

from onnxmill._errors import Error, error, file_errors, quote
from onnxmill.v1 import job_pb2

_Value = str | int | float | bool

# A chain travels in one message.
_MAX_FILE_BYTES = 1 << 20
_RECIPES = Path(__file__).with_name("recipes")

_WORD = r"([A-Za-z0-9_-]+)"
_QUOTED = r"""(["'])((?:\\.|(?!\1)[^\\])*)\1"""


class Pass:
    """A pass with options: `Pass("fix_shapes", dim=["batch:1", "length:128"])`.

    A list repeats its key. Values need no quoting. A key that is a word of Python's gets an
    underscore: `Pass("rename", from_="x", to="image")`.
    """

    def __init__(self, name: str, /, **options: _Value | Sequence[_Value]) -> None:
        self.name = name
        self.options = options

    def __repr__(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.options.items())
        return f"Pass({self.name!r}{options})"


Chain = str | Pass | Iterable[str | Pass]


def to_messages(passes: Chain) -> list[job_pb2.Pass]:
    if isinstance(passes, Mapping):
        raise error(
            "BAD_USAGE",
            'a chain cannot be a dict.\nGive options as in Pass("quantize_weights", bits=4).',
        )
    chain: list[job_pb2.Pass] = []
    try:
        for step in [passes] if isinstance(passes, str | Pass) else passes:
            chain += [_to_message(step)] if isinstance(step, Pass) else _read(step)
    except UnicodeError as cause:
        raise error("BAD_USAGE", "the chain is not valid UTF-8.") from cause
    return chain


def split_variants(passes: Chain) -> tuple[list[job_pb2.Pass], list[job_pb2.Variant]]:
    """In one text or file, the passes after variant(name=NAME) are that variant's."""
    chain: list[job_pb2.Pass] = []
    variants: list[job_pb2.Variant] = []
    parts: list[Chain] = (
        [passes] if isinstance(passes, str | Pass | Mapping) else [[it] for it in passes]
    )
    for part in parts:
        variant = None
        for step in to_messages(part):
            if step.name.lower() != "variant":
                (chain if variant is None else variant.passes).append(step)
            elif [it.key.lower() for it in step.options] == ["name"]:
                variants.append(variant := job_pb2.Variant(name=step.options[0].value))
            else:
                raise error("BAD_USAGE", "a variant takes only its name, as in variant(name=fp16).")
    return chain, variants


def _read(text: str) -> list[job_pb2.Pass]:
    if not isinstance(text, str):
        raise error(
            "BAD_USAGE",
            f'a chain cannot hold {quote(repr(text))}.\nGive text, a Pass, or "@" and a file.',
        )
    if not text.lstrip().startswith("@"):
        return list(_Parser(text, has_lines=False).passes())
    name = text.strip()[1:]
    path = _find(name)
    with file_errors("read", path), path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise error("BAD_USAGE", f"{quote(name)} has more than the 1 MiB that a chain file may.")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A comment may be in any encoding.
    decoded = (
        content.decode("utf-16") if is_wide else content.decode("utf-8-sig", "surrogateescape")
    )
    lines = re.sub("\r\n?", "\n", decoded)
    try:
        if passes := list(_Parser(lines, has_lines=True).passes()):
            return passes
        advice = "To copy a model, give no chain."
        raise error("BAD_USAGE", f"the chain needs a pass, and the file has none.\n{advice}")
    except Error as failure:
        raise error(failure.reason, f"{quote(name)}: {failure.message}") from None


def _find(name: str) -> Path:
    """A file of that name comes before a recipe."""
    with file_errors("read", name):
        if Path(name).exists() and not Path(name).is_dir():
            return Path(name)
    recipes = {path.stem: path for path in sorted(_RECIPES.iterdir())}
    if recipe := recipes.get(name.lower().replace("_", "-").removesuffix(".chain")):
        return recipe
    raise error(
        "BAD_USAGE",
        f"there is no chain file or recipe {quote(name)}.\nThe recipes are: {', '.join(recipes)}.",
    )


def _to_message(step: Pass) -> job_pb2.Pass:
    message = job_pb2.Pass(name=step.name)
    for key, values in step.options.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if not isinstance(value, str | Real):
                raise error(
                    "BAD_USAGE",
                    f"the option {key} of {step.name} is {quote(repr(value))}.\n"
                    "Give a string, a number, a bool or a list of them.",
                )
            text = str(value).lower() if isinstance(value, bool) else str(value)
            message.options.add(key=key.removesuffix("_"), value=text)
    return message


class _Parser:
    """Checks only the syntax. The engine knows the passes and their options."""

    def __init__(self, text: str, *, has_lines: bool) -> None:
        self._text = text
        self._at = 0
        self._has_lines = has_lines
        self._space = re.compile(r"(?:\s|#[^\n]*)*+" if has_lines else r"\s*+", re.ASCII)

    def passes(self) -> Iterator[job_pb2.Pass]:
        while not self._take(r"\Z"):
            step = job_pb2.Pass(name=self._need(_WORD, "the name of a pass")[1])
            if self._take(r"\("):
                while not self._take(r"\)"):
                    key = self._need(_WORD, 'an option as key=value, or ")"')[1]
                    step.options.add(key=key, value=self._value() if self._take("=") else "true")
                    self._separator(r"(?=\))", 'a comma or ")" (quote a value that has either)')
            self._separator(r"\Z", "a comma between passes")
            yield step

    def _separator(self, end: str, what: str) -> None:
        ends_line = self._has_lines and "\n" in self._text[self._at : self._after_space()]
        if not self._take(f",|{end}") and not ends_line:
            raise self._expected(what)

    def _value(self) -> str:
        pattern = r"(?:(?![ \t]#)[^,()\n])*" if self._has_lines else "[^,()]*"
        plain = re.compile(pattern).match(self._text, self._at)
        assert plain
        value = plain[0].strip(" \t\n\v\f\r")
        if value.startswith(("'", '"')):
            quoted = self._need(_QUOTED, "a value that ends with a quote")
            return re.sub(rf"\\([\\{quoted[1]}])", r"\1", quoted[2])
        self._at = plain.end()
        return value

    def _after_space(self) -> int:
        space = self._space.match(self._text, self._at)
        return space.end() if space else self._at

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern, re.DOTALL).match(self._text, self._after_space()):
            self._at = found.end()
        return found

    def _need(self, pattern: str, what: str) -> re.Match[str]:
        if found := self._take(pattern):
            return found
        raise self._expected(what)

    def _expected(self, what: str) -> Error:
        at = self._after_space()
        place = quote(self._text[at:].split("\n")[0]) if self._text[at:] else "its end"
        if self._has_lines and self._text[at:]:
            place += ", in line " + str(1 + self._text.count("\n", 0, at))
        return error(
            "BAD_USAGE",
            f"the chain needs {what} at {place}.\n"
            "A chain reads like this: infer_shapes, compress_weights(min_bytes=1KiB)",
        )
