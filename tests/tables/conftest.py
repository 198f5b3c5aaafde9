import pytest

from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_table


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "upload"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(file):
    return lambda content, **options: read_table(file(content), ReadOptions(**options))


@pytest.fixture
def column(read):
    """Reads cells as the second column of a tab-separated file; gives its kind and values."""

    def run(cells, **options):
        table = read("n\tx\n" + "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells)), **options)
        return table.columns[1].kind, table.frame["x"].to_list()

    return run
