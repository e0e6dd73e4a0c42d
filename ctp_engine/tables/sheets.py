"""The sheets of an xlsx, xls or ods workbook, with their cells as they are shown."""

import datetime
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ctp_engine.tables import limits
from ctp_engine.text import counted

_UNSAVED = re.compile(rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_LITERAL = r'"[^"]*"|\\.'


class Quantity(NamedTuple):
    """A number whose format gives it a unit."""

    value: float
    unit: str


@dataclass(frozen=True)
class Sheet:
    is_visible: bool
    rows: Callable[[], Iterator[Sequence[Any]]]
    notes: Callable[[], list[str]] = list


def open_sheets(data: bytes) -> dict[str, Sheet]:
    """By title. The libraries are slow to import, and most tables are not workbooks."""
    if not data.startswith(b"PK"):
        return _xls(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    size = sum(member.file_size for member in archive.infolist())  # zipfile never unpacks more than is stated
    limits.WORKBOOK.check(size / limits.MEGABYTE, "The workbook")
    if size > 5 * limits.MEGABYTE:
        limits.PACKING.check(size / len(data), "The workbook")
    return _ods(data, archive) if "content.xml" in archive.namelist() else _xlsx(data, archive)


def _xlsx(data: bytes, archive: zipfile.ZipFile) -> dict[str, Sheet]:
    import openpyxl

    def rows(sheet: Any) -> Iterator[Sequence[Any]]:
        sheet.reset_dimensions()  # many programs state a wrong size
        for row in sheet.iter_rows():
            yield [None if cell.value is None else _shown(cell.value, cell.number_format) for cell in row]

    def notes(sheet: Any) -> list[str]:
        cells = _UNSAVED.findall(archive.read(sheet._worksheet_path))  # openpyxl gives them as empty cells
        return [
            f"The sheet has {counted(len(cells), 'formula')} without a stored value, the first in {first.decode()}, "
            "read as missing. Open the workbook in a spreadsheet, and save it again."
            for first in cells[:1]
        ]

    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    return {
        sheet.title: Sheet(sheet.sheet_state == "visible", partial(rows, sheet), partial(notes, sheet))
        for sheet in book.worksheets
    }


def _xls(data: bytes) -> dict[str, Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())

    def shown(cell: Any) -> Any:
        form = book.format_map[book.xf_list[cell.xf_index].format_key].format_str or ""
        if cell.ctype == xlrd.XL_CELL_DATE:
            is_date = cell.value >= 1 and "[h" not in form.lower()
            return xlrd.xldate_as_datetime(cell.value, book.datemode) if is_date else _hours(cell.value * 86400)
        return xlrd.error_text_from_code[cell.value] if cell.ctype == xlrd.XL_CELL_ERROR else _shown(cell.value, form)

    def rows(sheet: Any) -> Iterator[Sequence[Any]]:
        return ([shown(cell) for cell in row] for row in sheet.get_rows())

    return {sheet.name: Sheet(not sheet.visibility, partial(rows, sheet)) for sheet in book.sheets()}


def _ods(data: bytes, archive: zipfile.ZipFile) -> dict[str, Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def rows(title: str) -> Iterator[Sequence[Any]]:
        return (
            [_shown(cell, "") for cell in row]
            for row in book.get_sheet_by_name(title, load_merged_cells=False).to_python(False)
        )

    def notes() -> list[str]:
        note = "A percentage in an ods file is read as its fraction, 50% as 0.5. Save it as xlsx to read it as shown."
        return [note] * (b'value-type="percentage"' in archive.read("content.xml"))

    return {
        sheet.name: Sheet(sheet.visible == SheetVisibleEnum.Visible, partial(rows, sheet.name), notes)
        for sheet in book.sheets_metadata
    }


def _shown(value: Any, form: str) -> Any:
    if type(value) in (int, float):
        is_percentage, prefix, digits = _number_format(form)
        if is_percentage:
            return Quantity(float(f"{100 * value:.15g}"), "%")
        if value % 1 == 0 and abs(value) < 1e15:
            return f"{prefix}{int(value):0{digits}}" if digits else int(value)
    elif isinstance(value, datetime.timedelta):
        return _hours(value.total_seconds())
    return None if value == "" else value


def _hours(seconds: float) -> Quantity:
    return Quantity(round(seconds) / 3600, "hours")


@lru_cache(maxsize=256)
def _number_format(form: str) -> tuple[bool, str, int]:
    """Whether it shows a percentage. For one that pads an id, such as `"P"000`: the text before it, and the digits."""
    padded = re.fullmatch(rf"((?:{_LITERAL})*)(00+)", form)
    prefix, zeros = padded.groups() if padded else ("", "")
    return "%" in re.sub(_LITERAL, "", form), re.sub(r'["\\]', "", prefix), len(zeros)
