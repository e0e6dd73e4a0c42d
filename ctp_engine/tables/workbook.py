"""Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.table import HEAD_ROWS, Table, find_header, from_objects, title_notes
from ctp_engine.text import hint, match_name, quoted

_SHEET_ROWS = limits.Limit(1_048_576, "rows in a sheet", "Save the table as CSV.")
_SHEET_CELLS = limits.Limit(30_000_000, "cells in a sheet", "Save the table as CSV.")


def read_workbook(data: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The named sheet, or else the first of those whose header looks most like that of a table of visits."""
    import openpyxl  # slow to import, and most tables are not workbooks

    try:
        _check_packing(data)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and extensions
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            sheets = {page.title: page for page in book.worksheets}
            if sheet is not None and match_name(sheet, sheets) is None:
                raise InputError(f"The workbook has no sheet {quoted([sheet])}. {hint(sheet, sheets)}")
            titles = list(sheets) if sheet is None else [str(match_name(sheet, sheets))]
            heads = {title: _head(sheets[title]) for title in titles}
            headers = {title: find_header(head, wanted) for title, head in heads.items()}
            title = max(titles, key=lambda title: (headers[title][1][0], min(headers[title][1][1], 3)))
            position = headers[title][0]
            rows = _rows(sheets[title], position + 1)
    except InputError:
        raise
    except Exception as error:  # a damaged archive or XML part can fail anywhere in zipfile or openpyxl
        raise InputError(
            "The file is a zip archive, but not an xlsx workbook that can be read. Unpack it if it holds a CSV file, "
            "or save it again as xlsx or CSV."
        ) from error

    notes = title_notes(heads[title][:position])
    if others := [other for other in titles if other != title and any(map(any, heads[other]))]:
        notes.insert(0, f"Read the sheet '{title}' and not {quoted(others)}. Set `sheet` to read another.")
    cells = list(zip_longest(heads[title][position] if heads[title] else [], *rows))
    characters = sum(len(cell) for column in cells for cell in column if isinstance(cell, str))
    limits.WORKBOOK.check(characters / limits.MEGABYTE, "The workbook")
    arrays = [from_objects(column[1:]) for column in cells]
    table = Table.of([column[0] or "" for column in cells], arrays, position + 2, notes)
    return replace(table, sheets=tuple(dict.fromkeys([title, *sheets])))


def _check_packing(data: bytes) -> None:
    """zipfile never unpacks more than a member's stated size, so the directory can be trusted."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.WORKBOOK.check(size / limits.MEGABYTE, "The workbook")
    if size > 5 * limits.MEGABYTE:
        limits.PACKING.check(size / len(data), "The workbook")


def _head(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # many programs state a wrong size
    rows = islice(sheet.iter_rows(values_only=True), HEAD_ROWS)
    return [["" if cell is None else str(cell) for cell in _filled(row)] for row in rows]


def _rows(sheet: Any, skip: int) -> list[Sequence[Any]]:
    rows: list[Sequence[Any]] = []
    width = cells = 0
    for row in islice(sheet.iter_rows(values_only=True), skip, None):
        rows.append(_filled(row))
        width, cells = max(width, len(rows[-1])), cells + len(row)
        _SHEET_ROWS.check(len(rows))
        _SHEET_CELLS.check(max(cells, width * len(rows)), "The workbook")
    while rows and not rows[-1]:
        rows.pop()
    return rows


def _filled(row: Sequence[Any]) -> Sequence[Any]:
    """A row without the cells at its end that have only a format."""
    beyond = row[limits.COLUMNS.most :]
    if beyond.count(None) < len(beyond):
        limits.COLUMNS.check(len(row))
    end = min(len(row), limits.COLUMNS.most)
    while end and row[end - 1] is None:
        end -= 1
    return row[:end]
