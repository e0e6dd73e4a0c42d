"""A model folder in a zip file, as the dashboard downloads it. It is read in memory, and never unpacked."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ctp_engine.errors import InputError

FOLDER = "ctp-model"
MAX_MODEL_MEGABYTES = 500


@dataclass(frozen=True)
class Archive:
    source: Path | bytes

    def __str__(self) -> str:
        return "the zip file" if isinstance(self.source, bytes) else str(self.source)

    def read(self, name: str) -> bytes:
        try:
            with zipfile.ZipFile(io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source) as packed:
                for member in packed.infolist():
                    if PurePosixPath(member.filename).name == name:
                        if member.file_size > MAX_MODEL_MEGABYTES * 10**6:
                            raise InputError(f"A model in a zip file may have {MAX_MODEL_MEGABYTES} MB. Unpack it.")
                        return packed.read(member)
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError:
            raise InputError("The file is not a whole zip file of a model. Download or pack it again.") from None
        raise FileNotFoundError(name)


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(f"{FOLDER}/{name}", content)
    return archive.getvalue()
