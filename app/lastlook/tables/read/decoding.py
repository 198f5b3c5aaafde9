"""A file's bytes as text, and the question to ask when they are not in the encoding given."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from lastlook.errors import AmbiguousError, LastlookError
from lastlook.tables.read.options import ENCODINGS

SAMPLE_BYTES = 64 * 1024
CONTROL = re.compile("[\0-\x08\x0e-\x19\x1b-\x1f]")


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding or "utf-8") as stream:
            if not _is_text(stream.read(4096)):
                raise UnicodeError
            stream.seek(0)
            yield stream
    except UnicodeError:
        raise _question(path, encoding or "UTF-8") from None


def _is_text(start: str) -> bool:
    return len(CONTROL.findall(start)) <= 2 + len(start) / 20


def _question(path: Path, tried: str) -> LastlookError:
    with path.open("rb") as file:
        sample, lines_above = file.read(SAMPLE_BYTES), 0
        while sample.isascii() and b"\0" not in sample and (more := file.read(SAMPLE_BYTES)):
            sample, lines_above = more, lines_above + sample.count(b"\n")
    choices, line = [], 0
    for name, title in ({"utf-8": "UTF-8"} | ENCODINGS).items():
        with suppress(UnicodeError):
            text = codecs.getincrementaldecoder(name)().decode(sample)
            if _is_text(text) and codecs.lookup(name).name != codecs.lookup(tried).name:
                number, spelled = _telling_line(text)
                choices.append((name, f"{title}: {spelled}"))
                line = line or lines_above + number
    if not choices:
        return LastlookError(
            f"The file is not text in {tried} or another common encoding, nor a known format. "
            "Save the table as CSV in UTF-8, as an Excel workbook or as Parquet.",
            "encoding",
        )
    return AmbiguousError(
        f"The file is not in {tried}. Choose the encoding that spells line {line:,} rightly, "
        "or save the file as UTF-8.",
        "encoding",
        choices,
    )


def _telling_line(text: str) -> tuple[int, str]:
    """The first line with more than ASCII. It may become a test row, so only such cells are shown."""
    lines = re.split("\r\n|\r|\n", text)
    number = next((number for number, line in enumerate(lines) if not line.isascii()), 0)
    cells = re.split("[,;\t|]", lines[number])
    return number + 1, ", ".join([cell for cell in cells if not cell.isascii()] or cells[:1])[:60]
