"""What a file is, by its content."""

import re
import zipfile
from pathlib import Path
from typing import Literal, TypeAlias

from lastlook.errors import LastlookError, TooLargeError
from lastlook.tables.limits import MAX_BYTES
from lastlook.tables.read.options import Format

Archive: TypeAlias = Literal["zip", "gzip", "bz2", "lzma"]
ARCHIVES = ("zip", "gzip", "bz2", "lzma")

_SIGNATURES: dict[bytes, Format | Archive] = {
    rb"PAR1\x15": "parquet",
    rb"PK\x03\x04": "zip",
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY": "bz2",
    rb"\xfd7zXZ": "lzma",
    rb"\$FL[23]": "sav",
    rb"<stata_dta>|[h-s][\x01\x02]\x01": "dta",
    rb"\0{12}\xc2\xea\x81\x60": "sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"(?i)(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+@relation\s": "arff",
}
_OTHER_TEXT = {
    rb"%PDF-": "a PDF",
    rb"(?i)<svg": "an image",
    rb"(?i)<(\?xml|!doc|html|table)": "a web page or XML",
    rb'\{["\r\n]|\[[{\[\r\n]': "JSON",
}


def format_of(path: Path) -> Format | Archive:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise TooLargeError(
            f"The file has {size / 1024**3:.1f} GB, and the limit is {MAX_BYTES / 1024**3:g} GB. "
            "Upload a sample of its rows."
        )
    with path.open("rb") as file:
        start = file.read(64 * 1024)
    for signature, format in _SIGNATURES.items():
        if re.match(signature, start):
            return "xlsx" if format == "zip" and _is_workbook(path) else format
    if what := _other(start):
        raise LastlookError(f"The file is {what}. Upload the table as CSV, an Excel workbook or Parquet.")
    return "csv"


def _is_workbook(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not {"[Content_Types].xml", "mimetype"}.isdisjoint(archive.namelist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return False  # Unpacking reports it.


def _other(start: bytes) -> str | None:
    import filetype

    # Text too may start with BM, as a bitmap does.
    if b"\0" in start[:1024] and start[:2] != b"\xff\xfe" and (known := filetype.guess(start)):
        kinds = {"image": "an image", "video": "a video", "audio": "a sound recording"}
        return kinds.get(known.mime.partition("/")[0], f"a .{known.extension} file")
    return next((what for signature, what in _OTHER_TEXT.items() if re.match(signature, start)), None)
