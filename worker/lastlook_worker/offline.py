"""The process behind `lastlook reproduce`.

The engine takes seconds to import, so the bundle and the table are read, and refused, before it is.
"""

import os
import sys
from pathlib import Path

import click
import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.export import bundle_file
from lastlook.export.bundle import Bundle, hash_rows
from lastlook.protocol.formatting import listed
from lastlook.tables.read.options import ReadOptions
from lastlook.tables.read.reader import read_again, read_like


def read_original(bundle: Bundle, file: Path, encoding: str | None = None) -> pl.DataFrame:
    """The features and target of every row, if the development rows are the recorded ones.

    In any other table the recorded row numbers mean other rows, and those could be test rows.
    """
    card, source = bundle.card, bundle.card.source
    frame = read_again(file, card.reading, encoding=encoding or card.reading.options.encoding).frame
    names = [*card.design.features, card.design.target]
    if absent := [name for name in names if name not in frame.schema]:
        cause = f"The table lacks {listed(absent)}"
    elif frame.height != source.rows:
        cause = f"The table has {frame.height:,} rows, and the original had {source.rows:,}"
    else:
        frame = pl.DataFrame({name: frame.get_column(name) for name in names})
        if hash_rows(frame[bundle.development]) == source.development_sha256:
            return frame
        cause = "The training and validation rows differ from the original's in their values or order"
    raise LastlookError(f"No match. {cause}, so nothing was retrained. Give the original {source.name!r}.")


def read_test_file(bundle: Bundle, file: Path, encoding: str | None = None) -> pl.DataFrame:
    card, source = bundle.card, bundle.card.source
    if source.test_name is None:
        raise LastlookError("This model's test rows are in its original table. Give only that.")
    kinds = card.design.features | {
        card.design.target: card.reading.kinds.get(card.design.target, "category")
    }
    frame = read_like(file, kinds, card.reading, ReadOptions(encoding=encoding)).frame
    if frame.height != source.test_rows or not kinds.keys() <= set(frame.columns):
        raise LastlookError(
            f"This is not {source.test_name!r}, which has {source.test_rows:,} rows and the target."
        )
    return frame


@click.command()
@click.argument("path", type=Path)
@click.argument("file", type=Path)
@click.argument("test_file", type=Path, required=False)
@click.option("--encoding")
def reproduce_command(path: Path, file: Path, test_file: Path | None, encoding: str | None) -> int:
    np.seterr(all="ignore")
    bundle = bundle_file.load(path)
    frame = read_original(bundle, file, encoding)
    test = read_test_file(bundle, test_file, encoding) if test_file else None

    from lastlook_worker.reproduction import reproduce

    return 0 if reproduce(bundle, frame, file, click.echo, test) else 1


def main() -> int:
    try:
        return reproduce_command(standalone_mode=False) or 0
    except (LastlookError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        return 1
    except click.Abort:
        return 130


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # Unloading torch would add a good part of a second.
