"""The table of visits in a workbook."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.sheets import Quantity, Sheet, open_sheets
from ctp_engine.tables.table import HEAD_ROWS, Table, column_name, find_header, from_objects, title_notes
from ctp_engine.text import hint, match_name, quoted

_SHEET_ROWS = limits.Limit(1_048_576, "rows in a sheet", "Save the table as CSV.")
_SHEET_CELLS = limits.Limit(30_000_000, "cells in a sheet", "Save the table as CSV.")


def read_workbook(data: bytes, wanted: Sequence[str], sheet: str | None) -> Table:
    """The named sheet, or else the first visible one of those whose header looks most like a table of visits'."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and extensions
            sheets = open_sheets(data)
            if sheet is not None and match_name(sheet, sheets) is None:
                raise InputError(f"The workbook has no sheet {quoted([sheet])}. {hint(sheet, sheets)}")
            titles = list(sheets) if sheet is None else [str(match_name(sheet, sheets))]
            heads = {title: _head(sheets[title]) for title in titles}
            headers = {title: find_header(head, wanted) for title, head in heads.items()}
            title = max(
                titles, key=lambda own: (sheets[own].is_visible, headers[own][1][0], min(headers[own][1][1], 3))
            )
            position = headers[title][0]
            rows, notes = (
                _rows(sheets[title], position + 1),
                title_notes(heads[title][:position]) + sheets[title].notes(),
            )
    except InputError:
        raise
    except Exception as error:  # a damaged archive or part can fail anywhere in the libraries
        raise InputError(
            "The file is a zip archive or an Office file, but not an xlsx, xls or ods workbook that can be read. "
            "Unpack it if it holds a CSV file, or save it again as xlsx or CSV, without a password."
        ) from error

    if others := [other for other in titles if other != title and any(map(any, heads[other]))]:
        notes.insert(0, f"Read the sheet '{title}' and not {quoted(others)}. Set `sheet` to read another.")
    cells = list(zip_longest(heads[title][position] if heads[title] else [], *rows))
    characters = sum(len(cell) for column in cells for cell in column if isinstance(cell, str))
    limits.WORKBOOK.check(characters / limits.MEGABYTE, "The workbook")
    header, arrays, described = [column[0] or "" for column in cells], [], {}
    for name, (_, *column) in zip(header, cells, strict=True):
        if unit := next((cell.unit for cell in column if isinstance(cell, Quantity)), None):
            described[column_name(name)] = {"unit": unit}
            column = [cell.value if isinstance(cell, Quantity) else cell for cell in column]
        arrays.append(from_objects(column))
    table = Table.of(header, arrays, position + 2, notes)
    return replace(table, sheets=tuple(dict.fromkeys([title, *sheets])), described=described)


def _head(sheet: Sheet) -> list[list[str]]:
    return [
        ["" if cell is None else str(cell.value if isinstance(cell, Quantity) else cell) for cell in _filled(row)]
        for row in islice(sheet.rows(), HEAD_ROWS)
    ]


def _rows(sheet: Sheet, skip: int) -> list[Sequence[Any]]:
    rows: list[Sequence[Any]] = []
    width = cells = 0
    for row in islice(sheet.rows(), skip, None):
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
