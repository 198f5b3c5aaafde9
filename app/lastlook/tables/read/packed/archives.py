"""The one table in a compressed file."""

import re
import zipfile
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.tables import limits

_NO_TABLE = re.compile(
    r"(?i)(.*/)?(__MACOSX/.*|\..*|(readme[^/.]*|licen[cs]e|index)(\.txt|\.rst)?"
    r"|.*\.(md|pdf|docx?|names|png|jpe?g|html|json|py|r))?"
)


def write(format: str, source: Path, folder: Path, member: str | None, is_required: bool) -> dict[str, Any]:
    if format != "zip":
        _copy(import_module(format).open(source), folder)
        return {"member": None}
    with zipfile.ZipFile(source) as archive:
        tables = [name for name in archive.namelist() if not _NO_TABLE.fullmatch(name)]
        if member not in archive.namelist():
            if not tables:
                raise LastlookError(
                    "The zip holds no table. Upload one with a CSV file, a workbook or Parquet."
                )
            if len(tables) > 1 or is_required:
                question = (
                    f"The zip has no file '{member}'." if is_required else "The zip holds several files."
                )
                raise AmbiguousError(f"{question} Choose the table.", "member", [(n, n) for n in tables[:50]])
            member = tables[0]
        entry = archive.getinfo(member)
        if entry.flag_bits & 1:
            raise LastlookError("The zip has a password. Unpack it, and upload the table.")
        limits.check_unpacked(entry.file_size, limits.MAX_BYTES)
        _copy(archive.open(entry), folder)
    return {"member": member}


def _copy(content: IO[bytes], folder: Path) -> None:
    with content, (folder / "table").open("wb") as target:
        while part := content.read(2**22):
            target.write(part)
            limits.check_unpacked(target.tell(), limits.MAX_BYTES)
