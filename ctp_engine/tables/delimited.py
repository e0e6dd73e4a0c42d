"""CSV and its relatives, with any common separator and encoding."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.table import HEAD_ROWS, Table, as_mask, find_header, row_numbers, title_notes
from ctp_engine.text import counted

_HEAD_CHARACTERS = 1_000_000
_MAX_UNEVEN_ROWS = 200_000
_NOT_A_TABLE = "The file is not a table that can be read. Save it as CSV (UTF-8), xlsx or Parquet."


@dataclass(frozen=True)
class _Head:
    """The top of a file, as one separator splits it."""

    separator: str
    above: list[list[str]]
    header: list[str]
    length: int
    """Characters up to the end of the header."""
    width: int
    """The number of cells in most rows below it."""
    score: tuple[int, ...]


def decode(data: bytes) -> str | None:
    """None if the bytes are no text."""
    readings = charset_normalizer.from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # The library's own ranking turns a short UTF-8 file's ≤ into â‰¤.
    return str(min(readings, key=lambda reading: reading.encoding == "cp1252")) if readings else None


def read_delimited(data: bytes, wanted: Sequence[str]) -> Table:
    limits.ROWS.check(max(data.count(b"\n"), data.count(b"\r")) - HEAD_ROWS)
    if (text := decode(data)) is None:
        raise InputError(_NOT_A_TABLE)
    top = text[:_HEAD_CHARACTERS]
    head = max((_split(top, separator, wanted) for separator in "\t;,|"), key=lambda head: head.score)
    if not all(head.score[:3]):
        aligned = _split(_single_spaced(top), " ", wanted)
        if aligned.score[:3] > head.score[:3] and aligned.score[2]:
            head, text = aligned, _single_spaced(text)
    if len(head.header) < 2:
        raise InputError(f"{_NOT_A_TABLE} Its columns must be separated by commas, semicolons, tabs, bars or spaces.")
    body = text[head.length :].encode()
    del text
    line_count = max(body.count(b"\n"), body.count(b"\r")) + (not body.endswith((b"\n", b"\r")))
    limits.check_shape(line_count, max(len(head.header), head.width))

    first_row = len(head.above) + 2
    cells, short = _parse(body, head, first_row) if body.strip() else ([pa.nulls(0)] * len(head.header), [])
    if len(cells[0]) < line_count:
        _refuse_open_quote(cells, head, first_row)
    notes = title_notes(head.above)
    if short:
        notes.append(
            f"There are fewer cells than names in {row_numbers(np.array(short))}; the last ones count as empty."
        )
    return replace(Table.of(head.header, cells, first_row, notes), semicolons=head.separator == ";")


def _single_spaced(text: str) -> str:
    return re.sub(r"(?m)^ | (?=\r?$)", "", re.sub(r"[ \t]+", " ", text))


def _split(text: str, separator: str, wanted: Sequence[str]) -> _Head:
    lines = list(islice(io.StringIO(text, newline=""), 5 * HEAD_ROWS))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        found = [(row, reader.line_num) for row in islice(reader, HEAD_ROWS)]
    except csv.Error:
        found = []
    if not found:
        return _Head(separator, [], [], 0, 0, ())
    rows = [row for row, _ in found]
    position, (keys, names) = find_header(rows, wanted)
    header = rows[position]
    widths = Counter(len(row) for row in rows[position + 1 :] if len(row) > 1)
    width = max(widths, key=widths.__getitem__, default=len(header))
    length = sum(map(len, lines[: found[position][1]]))
    score = (len(header) > 1, keys, widths[len(header)] > widths.total() / 2, names)
    return _Head(separator, rows[:position], header, length, width, score)


def _parse(body: bytes, head: _Head, first_row: int) -> tuple[list[pa.Array], list[int]]:
    """The cells under each of the header's names, and the numbers of the rows that ended early."""
    uneven: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip" if len(uneven) <= _MAX_UNEVEN_ROWS else "error"

    names = [str(position) for position in range(head.width)]
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            # Rows are numbered only when one thread reads them.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=head.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        extra = {
            position: next(csv.reader([text], delimiter=head.separator, skipinitialspace=True))
            for position, text in uneven.items()
        }
    except pa.ArrowException, csv.Error:
        where = f" from row {min(uneven) + first_row} on" if uneven else ""
        raise InputError(
            f"The rows cannot be split into the header's columns{where}. Look for a quotation mark that is not "
            "closed, or save the table again from a spreadsheet."
        ) from None

    count, named = parsed.num_rows + len(extra), len(head.header)
    is_extra = np.zeros(count, dtype=bool)
    is_extra[list(extra)] = True
    order = np.where(is_extra, parsed.num_rows + np.cumsum(is_extra), np.cumsum(~is_extra)) - 1
    cells = []
    for position in range(max(named, head.width)):
        column = parsed[position].combine_chunks() if position < head.width else pa.nulls(parsed.num_rows, pa.string())
        if extra:
            added = [row[position] if position < len(row) else None for row in extra.values()]
            column = pa.concat_arrays([column, pa.array(added, pa.string())]).take(order)
        cells.append(column)

    long = [position for position, row in extra.items() if "".join(row[named:]).strip()]
    for column in cells[named:]:
        long.extend(np.flatnonzero(as_mask(pc.not_equal(pc.utf8_trim_whitespace(column), "")))[:1])
    if long:
        raise InputError(
            f"Row {min(long) + first_row} has more cells than the header's {counted(named, 'name')}. Put quotation "
            f"marks around any cell that holds {head.separator!r}, or give every column a name."
        )
    last_name = max((position for position, name in enumerate(head.header) if name.strip()), default=0)
    short = [position + first_row for position, row in extra.items() if 1 < len(row) <= last_name]
    if head.width <= last_name:
        short = (np.flatnonzero(~is_extra) + first_row).tolist()
    return cells[:named], short


def _refuse_open_quote(cells: Sequence[pa.Array], head: _Head, first_row: int) -> None:
    """A quotation mark that is never closed turns the rows after it into one cell, and they would be lost."""
    whole_row = rf"[\r\n]([^\r\n]*?[{head.separator}]){{{min(head.width - 1, 20)}}}"
    for name, column in zip(head.header, cells, strict=True):
        if len(found := np.flatnonzero(as_mask(pc.match_substring_regex(column.cast(pa.string()), whole_row)))):
            raise InputError(
                f"A quotation mark in row {found[0] + first_row}, column '{name}', is not closed, so the rows below "
                "it would be lost. Close it or remove it."
            )
