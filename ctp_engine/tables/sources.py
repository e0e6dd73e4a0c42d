"""Open a path, a file or a DataFrame. A file's form is told by its first bytes, never by its name."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctp_engine.errors import InputError
from ctp_engine.tables import limits
from ctp_engine.tables.delimited import read_delimited
from ctp_engine.tables.statistical import read_statistical
from ctp_engine.tables.table import Table, from_objects
from ctp_engine.tables.wide import rows_per_visit
from ctp_engine.tables.workbook import read_workbook

Source = str | os.PathLike[str] | IO[bytes] | IO[str] | bytes | pd.DataFrame | Table

_MAX_BYTES = limits.FILE.most * limits.MEGABYTE
_STATISTICAL = {
    rb"\$FL[23]": "SPSS",
    rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00": "Stata",
    rb"\x00{12}\xc2\xea\x81\x60": "SAS",
    rb"HEADER RECORD\*{7}LIB": "SAS transport",
}
_UNREAD = {
    rb"[XAB]\n(\x00\x00\x00)?[\x02\x0323]|RD[XAB][23]\n": "R data (rds or RData). In R, use write.csv",
    rb"\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "packed, or rds. Unpack it, or use write.csv in R",
    rb"ARROW1|FEA1": "Arrow or Feather. Save it as Parquet",
    rb"\x80[\x02-\x05]": "a Python pickle, which is not safe to open. Save the DataFrame with to_parquet or to_csv",
    rb"SQLite format 3|.{4}Standard (Jet|ACE) DB": "a SQLite or Access database. Export the table of visits as CSV",
    rb"MATLAB \d\.\d MAT|\x89HDF": "MATLAB or HDF5 data. Export the table as CSV, in MATLAB with writetable",
    rb"\*\*COMPRESSED\*\*": "a SAS CPORT file. In SAS, export it with PROC EXPORT as CSV",
    rb"(?s:.{40})ASCII SPSS PORT": "a portable SPSS file. Save it as sav or CSV",
    rb"%PDF-": "a PDF. Export the table from the program that made it, as CSV or xlsx",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype|html|table))": "XML or HTML. In a spreadsheet, save it as xlsx",
    rb'(\xef\xbb\xbf)?(\[\s*)?\{\s*"': "JSON. Export the table as CSV",
}


def open_table(source: Source, id: str | None = None, time: str | None = None, sheet: str | None = None) -> Table:
    """The source's cells, with a row per visit. The names of the id and the time help to find the header."""
    if isinstance(source, Table):
        return source
    return rows_per_visit(_open(source, [name for name in (id, time) if name], sheet), id, time)


def _open(source: Source, wanted: Sequence[str], sheet: str | None) -> Table:
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    data = _contents(source)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _contents(gzip.GzipFile(fileobj=io.BytesIO(data)))
        except EOFError, zlib.error, gzip.BadGzipFile:
            raise InputError("The gzip file is damaged or incomplete. Copy or export it again.") from None
    if not data or data.isspace():
        raise InputError("The file is empty. Export the table again.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(data, wanted, sheet)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:100]):
        return _from_parquet(data)
    for start, program in _STATISTICAL.items():
        if re.match(start, data):
            frame, described = read_statistical(data, program)
            return replace(_from_frame(frame), **described)
    for start, form in _UNREAD.items():
        if re.match(start, data[:200]):
            raise InputError(f"The file is not read, because it is {form}.")
    return read_delimited(data, wanted)


def _contents(source: Any) -> bytes:
    if isinstance(source, str | os.PathLike):
        try:
            with Path(source).expanduser().open("rb") as file:
                limits.FILE.check(os.fstat(file.fileno()).st_size / limits.MEGABYTE, "The file")
                return _contents(file)
        except OSError as error:
            raise InputError(f"Cannot open '{str(source)[:200]}': {error.strerror}. Check the path.") from None
    if not isinstance(source, bytes) and not hasattr(source, "read"):
        raise InputError(f"A table must be a path, an open file or a DataFrame, not {type(source).__name__}.")
    try:
        data = source if isinstance(source, bytes) else source.read(_MAX_BYTES + 1)
    except UnicodeError:
        raise InputError("The file was opened as text in the wrong encoding. Give its path instead.") from None
    limits.FILE.check(len(data) / limits.MEGABYTE, "The file")
    return data.encode(errors="replace") if isinstance(data, str) else data


def _from_frame(frame: pd.DataFrame) -> Table:
    limits.check_shape(*frame.shape)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    cells = []
    for _, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype | pd.SparseDtype):
            column = column.astype(object)
        is_plain = column.dtype != object and column.dtype.kind != "c"
        cells.append(_plain(pa.array(column, from_pandas=True)) if is_plain else from_objects(column.to_numpy()))
    return Table.of([str(name) for name in frame.columns], cells, first_row=1)


def _from_parquet(data: bytes) -> Table:
    import pyarrow.parquet  # slow to import, and most tables are not Parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
        limits.check_shape(sum(group.num_rows for group in groups), file.metadata.num_columns)
        limits.FILE.check(sum(group.total_byte_size for group in groups) / limits.MEGABYTE, "The file")
        flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        notes = [
            f"Column '{name}' holds lists or records and was left out."
            for name in file.schema_arrow.names
            if name not in flat
        ]
        flat = [name for name in flat if not name.startswith("__index_level_")]
        # Text stays packed as a dictionary until its full size is known.
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data), read_dictionary=flat).read(flat)
        table.validate(full=True)
        limits.FILE.check(sum(map(_unpacked_size, table.columns)) / limits.MEGABYTE, "The file")
        return Table.of(table.column_names, [_plain(column) for column in table.columns], 1, notes)
    except pa.ArrowException, OSError, UnicodeError, KeyError:
        raise InputError("The Parquet file is damaged or incomplete. Copy or export it again.") from None


def _unpacked_size(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A typed column as one of the few types that a `Table` holds."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if (
        kind == pa.uuid()
        or pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
        or pa.types.is_fixed_size_binary(kind)
    ):
        with suppress(pa.ArrowException):  # older programs store text as bytes
            return _plain(column.cast(pa.string()))
        return from_objects([cell.hex() if isinstance(cell, bytes) else cell for cell in column.to_pylist()])
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        kind = pa.float64()
    elif not (pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind)):
        kind = pa.string()
    column = column.cast(kind)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
