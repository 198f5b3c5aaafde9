"""The process behind `lastlook predict` and `lastlook reproduce`.

The engine takes seconds to import, so the bundle and the table are read, and refused, before it is.
"""

import gc
import os
import sys
from pathlib import Path

import click
import numpy as np
import polars as pl

from lastlook.errors import LastlookError
from lastlook.export import bundle_file
from lastlook.export.bundle import Bundle, hash_rows
from lastlook.export.prediction_table import beside_identifiers, prediction_table
from lastlook.protocol.formatting import listed
from lastlook.tables.csv_writer import to_csv
from lastlook.tables.design.features import feature_frame
from lastlook.tables.read.reader import read_again, read_like


def check_models(bundle: Bundle) -> None:
    """Each is tried on a row of missing values, since only the engine knows which shapes suit it."""
    from lastlook_worker.prediction import predict_one

    design = bundle.card.design
    types = {"number": pl.Float64(), "date": pl.Datetime()}
    blank = pl.DataFrame(
        {n: pl.Series([None], dtype=types.get(k, pl.String())) for n, k in design.features.items()}
    )
    features = feature_frame(blank, design)
    for entry, model in bundle.fits:
        try:
            shape = predict_one(model, features).shape
        except (pl.exceptions.PolarsError, ValueError) as error:
            raise bundle_file.damaged(f"the preprocessing of fold {entry.fit.fold} is not sound") from error
        if shape != ((1, len(design.classes)) if design.classes else (1,)):
            raise bundle_file.damaged(
                f"the weights in {entry.file('weights')} do not give the outputs of its task"
            )


def predict_csv(bundle: Bundle, file: Path) -> bytes:
    card, design = bundle.card, bundle.card.design
    upload = read_like(file, design.features, card.reading).frame
    features = feature_frame(upload, design)

    from lastlook_worker.engine import use_one_thread
    from lastlook_worker.prediction import predict

    use_one_thread()
    check_models(bundle)
    table = prediction_table(design, predict(bundle.predictor, features), card.threshold)
    return to_csv(beside_identifiers(table, upload, design))


def read_original(bundle: Bundle, file: Path) -> pl.DataFrame:
    """The features and target of every row, if the development rows are the recorded ones.

    In any other table the recorded row numbers mean other rows, and those could be test rows.
    """
    card, source = bundle.card, bundle.card.source
    frame = read_again(file, card.reading).frame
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


def read_test_file(bundle: Bundle, file: Path) -> pl.DataFrame:
    card, source = bundle.card, bundle.card.source
    if source.test_name is None:
        raise LastlookError("This model's test rows are in its original table. Give only that.")
    kinds = card.design.features | {
        card.design.target: card.reading.kinds.get(card.design.target, "category")
    }
    frame = read_like(file, kinds, card.reading).frame
    if frame.height != source.test_rows or not kinds.keys() <= set(frame.columns):
        raise LastlookError(
            f"This is not {source.test_name!r}, which has {source.test_rows:,} rows and the target."
        )
    return frame


@click.group()
def commands() -> None:
    np.seterr(all="ignore")


@commands.command("predict")
@click.argument("bundle", type=Path)
@click.argument("file", type=Path)
@click.argument("output")
def predict_command(bundle: Path, file: Path, output: str) -> None:
    gc.disable()  # The process is short, and collections slow its imports.
    content = predict_csv(bundle_file.load(bundle), file)
    with click.open_file(output, "wb") as target:
        target.write(content)
        target.flush()


@commands.command("reproduce")
@click.argument("path", type=Path)
@click.argument("file", type=Path)
@click.argument("test_file", type=Path, required=False)
def reproduce_command(path: Path, file: Path, test_file: Path | None) -> int:
    bundle = bundle_file.load(path)
    frame = read_original(bundle, file)
    test = read_test_file(bundle, test_file) if test_file else None

    from lastlook_worker.reproduction import reproduce

    check_models(bundle)
    return 0 if reproduce(bundle, frame, file, click.echo, test) else 1


def main() -> int:
    try:
        return commands(standalone_mode=False) or 0
    except (LastlookError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        return 1
    except click.Abort:
        return 130


if __name__ == "__main__":
    status = main()
    sys.stderr.flush()
    os._exit(status)  # Unloading torch would add a good part of a second.
