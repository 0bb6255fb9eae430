"""Reads the texts of .txt, .jsonl and .csv files."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

from onnxmill._errors import error, file_errors, quote

_MOST_BYTES = 256 << 20
# Columns that say something about a text, and are no input.
_NO_TEXT = re.compile(
    r"(.*[ _-])?(id|idx|index|labels?|class|category|scores?|target|sentiment|split|lang|language"
    r"|url|date|file|path|name"
    r"|answers?|summary|highlights|completion|response|output)|label[ _-].*|"
)

# The names that test sets give to a text, and to the second of a pair.
_FIRST = re.compile(r"(text|sentence)[ _]?[1a]?|question[ _]?1?|query|premise|prompt|review")
_SECOND = re.compile(r"(text|sentence|question)[ _]?(2|b|pair)|passage|context|hypothesis")
_MOST_TITLE_LINES = 10

# Where it begins in its file, and its cells by column.
_Row = tuple[int, dict[str, object]]


def read_texts(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each text or pair of texts, with its line."""
    content = _decoded(file)
    ending = file.suffix.lower()
    if ending == ".txt":
        return ((number, [line]) for number, line in _lines(content))
    rows = list(_records(file, content) if ending == ".jsonl" else _table(file, content))
    columns = _text_columns(file, rows) if rows else []
    cells = ((number, [str(row.get(it) or "").strip() for it in columns]) for number, row in rows)
    return ((number, texts) for number, texts in cells if any(texts))


def _decoded(file: Path) -> str:
    with file_errors("read", file), file.open("rb") as stream:
        content = stream.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise error("BAD_SAMPLE", f"{quote(file)} has over 256 MiB.\nA few hundred texts will do.")
    try:
        return io.StringIO(content.decode(json.detect_encoding(content)), newline=None).read()
    except UnicodeError:
        raise error("BAD_SAMPLE", f"{quote(file)} is not Unicode.\nSave it as UTF-8.") from None


def _lines(content: str) -> Iterator[tuple[int, str]]:
    stripped = enumerate(map(str.strip, content.split("\n")), 1)
    return ((number, line) for number, line in stripped if line)


def _records(file: Path, content: str) -> Iterator[_Row]:
    for number, line in _lines(content):
        try:
            value = json.loads(line)
        except ValueError as cause:
            raise error(
                "BAD_SAMPLE", f"line {number} of {quote(file)} is not JSON: {cause}"
            ) from None
        if isinstance(value, list):
            value = {f"column {place}": it for place, it in enumerate(value, 1)}
        yield number, value if isinstance(value, dict) else {"text": value}


def _cells(file: Path, content: str, separator: str) -> list[tuple[int, list[str]]]:
    # In a .tsv file, a quote may begin a text and never end.
    is_plain = file.suffix.lower() == ".tsv"
    reader = csv.reader(
        io.StringIO(content),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL,
        strict=True,
    )
    try:
        rows = ((reader.line_num, [it.strip() for it in row]) for row in reader)
        return [(number, row) for number, row in rows if any(row) and row[0] != "```"]
    except csv.Error as cause:
        raise error("BAD_SAMPLE", f"line {reader.line_num} of {quote(file)}: {cause}") from None


def _table(file: Path, content: str) -> Iterator[_Row]:
    def names_columns(line: str) -> bool:
        cells = [it.strip(' "').lower() for it in re.split("[,;\t]", line)]
        return any(_FIRST.fullmatch(it) or _SECOND.fullmatch(it) for it in cells)

    # A title may stand above the header.
    top = itertools.islice(_lines(content), _MOST_TITLE_LINES)
    lines = [(n, line) for n, line in top if not re.match("#|sep=|```|[,;\t]*$", line)]
    number = next((n for n, line in lines if names_columns(line)), lines[0][0] if lines else 1)
    unquoted = re.sub(r'"[^"]*"', "", content.split("\n", number)[number - 1])
    separator = max("\0\t;,", key=unquoted.count)  # The first is for a single column.
    rows = [it for it in _cells(file, content, separator) if it[0] >= number]
    if not rows:
        return
    names = rows[0][1]
    is_header = (
        all(re.fullmatch(r"([^\W\d][\w:-]*( [\w-]+)?)?", it) for it in names)
        or any(it and _NO_TEXT.fullmatch(it.lower()) for it in names if " " not in it)
        or any(
            _is_text(a) and b and not _is_text(b) for a, b in zip(names, rows[-1][1], strict=False)
        )
    )
    if not is_header:
        names = [f"column {place}" for place in range(1, len(names) + 1)]
    for number, row in rows[is_header:]:
        if any(row[len(names) :]):
            raise error(
                "BAD_SAMPLE",
                f"line {number} of {quote(file)} has {len(row)} cells, and its first has "
                f"{len(names)}.\nPut quotes around a text that has a {quote(separator)}.",
            )
        yield number, dict(zip(names, row, strict=False))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.fullmatch(r"[\d\s.,+eE:/-]*", value)


def _text_columns(file: Path, rows: list[_Row]) -> list[str]:
    names = dict.fromkeys(name for _, row in rows for name, it in row.items() if _is_text(it))
    columns = [it for it in names if not _NO_TEXT.fullmatch(it.strip().lower())]
    known = [it for kind in (_FIRST, _SECOND) for it in columns if kind.fullmatch(it.lower())]
    if len(known) == 2 or [it.lower() for it in known] == ["text"]:
        return known
    if len(columns) > 1:
        # Labels, whatever their column is called, are words that repeat.
        def is_labels(name: str) -> bool:
            values = {str(row.get(name)).strip() for _, row in rows}
            return 2 * len(values) <= len(rows) and all(len(it.split()) <= 1 for it in values)

        columns = [it for it in columns if not is_labels(it)]
    if len(columns) in (1, 2):
        order = list(dict.fromkeys(name for _, row in rows for name in row))
        return sorted(columns, key=order.index)
    found = ", ".join(map(quote, columns[:6])) or "none"
    raise error(
        "BAD_SAMPLE",
        f"{quote(file)} needs one column of text, or two for pairs, and it has {found}.\n"
        'Keep only the model\'s input, in a column named "text".',
    )
