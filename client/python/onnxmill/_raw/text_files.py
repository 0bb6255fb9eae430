"""Reads the texts of .txt, .jsonl and .csv files."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from onnxmill._errors import error, file_errors, quote

_MOST_BYTES = 256 << 20
# Columns that say something about a text, and are no input.
_NO_TEXT = re.compile(
    r"(.*[ _-])?(id|idx|index|labels?|class|category|scores?|target|sentiment|split|lang|language"
    r"|url|date|answers?|summary)|label[ _-].*|"
)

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


def _table(file: Path, content: str) -> Iterator[_Row]:
    first = next((line for _, line in _lines(content) if line.strip(",;\t")), "")
    if hint := re.fullmatch("sep=(.)", first):  # Excel's.
        content = content.replace(first, "", 1)
    unquoted = re.sub(r'"[^"]*"', "", first)
    separator = hint[1] if hint else max("\t;,", key=unquoted.count)
    if not hint and separator not in unquoted:
        separator = "\0"  # There is one column.
    # In a .tsv file, a quote may begin a text and never end.
    is_plain = file.suffix.lower() == ".tsv"
    reader = csv.reader(
        io.StringIO(content),
        delimiter=separator,
        skipinitialspace=True,
        strict=False,
        quoting=csv.QUOTE_NONE if is_plain else csv.QUOTE_MINIMAL,
    )
    try:
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as cause:
        raise error("BAD_SAMPLE", f"line {reader.line_num} of {quote(file)}: {cause}") from None
    if not rows:
        return
    names = [it.strip() for it in rows[0][1]]
    is_header = all(re.fullmatch(r"([^\W\d][\w:-]*( [\w-]+)?)?", it) for it in names)
    if not is_header:
        names = [f"column {place}" for place in range(1, len(names) + 1)]
    for number, row in rows[is_header:]:
        if any(map(str.strip, row[len(names) :])):
            raise error(
                "BAD_SAMPLE",
                f"line {number} of {quote(file)} has {len(row)} cells, and its first has "
                f"{len(names)}.\nPut quotes around a text that has a {quote(separator)}.",
            )
        yield number, dict(zip(names, row, strict=False))


def _text_columns(file: Path, rows: list[_Row]) -> list[str]:
    def is_text(value: object) -> bool:
        return isinstance(value, str) and not re.fullmatch(r"[\d\s.,+eE:/-]*", value)

    names = dict.fromkeys(name for _, row in rows for name, it in row.items() if is_text(it))
    columns = [it for it in names if not _NO_TEXT.fullmatch(it.strip().lower())]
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
