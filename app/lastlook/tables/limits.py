"""The largest tables that are taken."""

from lastlook.errors import TooLargeError

MAX_BYTES = 2 * 1024**3
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 250_000_000
MAX_LINE = 1_000_000  # Bytes.
MAX_CLASSES = 1_000
# A sheet is held whole in memory, at many times the cost of a CSV.
MAX_SHEET_CELLS = 5_000_000
MAX_WORKBOOK_BYTES = 256 * 1024**2  # Unpacked.
MAX_UNPACK_MEMORY = 1024**3
MAX_UNPACK_SECONDS = 60


def most_rows(columns: int) -> int:
    return min(MAX_ROWS, MAX_CELLS // max(columns, 1))


def check_shape(rows: int, columns: int) -> None:
    """Refuses a table that has grown past a limit. The counts may be those so far."""
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"The table has more than {MAX_COLUMNS:,} columns, the limit. Leave some out.")
    if rows > most_rows(columns):
        raise TooLargeError(
            f"The table has more than {most_rows(columns):,} rows, the limit for {columns:,} columns. "
            "Upload a sample of its rows."
        )


def check_unpacked(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"The file unpacks to more than {limit / 1024**2:,.0f} MB, the limit. "
            "Upload a smaller table, or a CSV."
        )
