"""The largest tables that are taken."""

from lastlook.errors import TooLargeError

MAX_BYTES = 2 * 1024**3
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 250_000_000
MAX_LINE = 1_000_000  # Characters.
MAX_CLASSES = 1_000
# A sheet is held whole in memory, at many times the cost of a CSV.
MAX_SHEET_CELLS = 10_000_000
MAX_WORKBOOK_BYTES = 512 * 1024**2  # Unpacked.
MAX_UNPACK_MEMORY = 1024**3
MAX_UNPACK_SECONDS = 60


def check_shape(rows: int, columns: int) -> None:
    """Refuses a table that has grown past a limit. `rows` may be the count so far."""
    if columns > MAX_COLUMNS:
        raise TooLargeError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some columns out."
        )
    if rows > MAX_ROWS:
        raise TooLargeError(
            f"The table has more than {MAX_ROWS:,} rows, which is the limit. Upload a sample."
        )
    if rows * columns > MAX_CELLS:
        raise TooLargeError(
            f"The table has more than {MAX_CELLS:,} cells, which is the limit. "
            "Upload a sample of its rows, or leave some columns out."
        )
