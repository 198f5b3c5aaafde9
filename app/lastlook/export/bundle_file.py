"""A bundle as a zip of JSON and safetensors. Loading trusts nothing, and extracts nothing to disk."""

import hashlib
import io
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from lastlook.errors import DamagedError, LastlookError, TooLargeError
from lastlook.export.bundle import Bundle, Card
from lastlook.export.model_card import model_card
from lastlook.families.predictor import Model
from lastlook.protocol.preprocessing import Preprocessing
from lastlook.protocol.task import Array
from lastlook.store.files import pack, unpack
from lastlook.tables.design.features import feature_columns

T = TypeVar("T")

FORMAT = 2  # A bundle of format 1 is one of format 2 that uses nothing new.
MAX_BYTES = 4 * 2**30
MAX_JSON_BYTES = 64 * 2**20
# Weights hardly compress, so beyond a size that is harmless, a bundle is never many times its zip.
HARMLESS_BYTES, MAX_RATIO = 128 * 2**20, 50


class Manifest(BaseModel):
    lastlook_bundle: int
    sha256: dict[str, str]


def dump(bundle: Bundle) -> bytes:
    """Equal bundles give equal bytes."""
    files = {
        "README.txt": model_card(bundle.card).encode(),
        "model.json": _json(bundle.card),
        "rows.safetensors": pack(bundle.rows),
    }
    files |= {entry.preprocessing_file: _json(model.preprocessing) for entry, model in bundle.fits}
    files |= {entry.file("weights"): pack(model.weights) for entry, model in bundle.fits}
    files |= bundle.checkpoints
    if (size := sum(map(len, files.values()))) > MAX_BYTES:
        raise TooLargeError(
            f"The bundle would hold {size / 2**30:.1f} GB, and the limit is {MAX_BYTES // 2**30} GB. "
            "Export only the first seed, or a smaller model."
        )
    manifest = Manifest(lastlook_bundle=FORMAT, sha256={name: _sha256(files[name]) for name in files})
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in ({"manifest.json": _json(manifest)} | files).items():
            entry = ZipInfo(name)  # Dated 1980.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, ZIP_STORED if "weights/" in name else ZIP_DEFLATED, 1)
    return buffer.getvalue()


def load(path: Path) -> Bundle:
    try:
        with ZipFile(path) as archive:
            _check_entries(archive.infolist(), path.stat().st_size)
            files = _verified(archive)
    # RuntimeError is zipfile's word for a password, or a feature that it lacks.
    except (BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise damaged("it is not a readable zip") from error

    card = _parse(files, "model.json", Card.model_validate_json)
    rows = _parse(files, "rows.safetensors", unpack)
    preprocessing = cache(lambda name: _parse(files, name, Preprocessing.model_validate_json))
    models = [
        Model(
            each.part.settings,
            preprocessing(each.preprocessing_file),
            _parse(files, each.file("weights"), unpack),
        )
        for each in card.entries
    ]
    bundle = Bundle(card, rows, models)
    _check_columns(bundle)
    _check_rows(bundle)
    _check_models(bundle)
    return bundle


def damaged(cause: str) -> DamagedError:
    return DamagedError(f"The bundle cannot be used: {cause}. Download it again, and leave it zipped.")


def _json(model: BaseModel) -> bytes:
    return model.model_dump_json(indent=1).encode()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _check_entries(entries: list[ZipInfo], zipped: int) -> None:
    unpacked = sum(entry.file_size for entry in entries)
    if unpacked > (limit := min(MAX_BYTES, max(HARMLESS_BYTES, MAX_RATIO * zipped))):
        raise damaged(f"it unpacks to {unpacked >> 20:,} MB, and the limit at its size is {limit >> 20:,} MB")
    if len({entry.filename for entry in entries}) < len(entries):
        raise damaged("it holds two files of one name")
    for entry in entries:
        # Other methods cannot be told to stop at the size that an entry declares.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise damaged(f"{entry.filename[:80]!r} is compressed by a method other than deflate")
        if entry.filename.endswith(".json") and entry.file_size > MAX_JSON_BYTES:
            raise damaged(f"{entry.filename[:80]!r} is larger than {MAX_JSON_BYTES >> 20} MB")


def _verified(archive: ZipFile) -> dict[str, bytes]:
    def read(name: str) -> bytes:
        with archive.open(name) as file:
            return file.read(archive.getinfo(name).file_size)

    names = {entry.filename for entry in archive.infolist() if not entry.is_dir()}
    files = {name: read(name) for name in names & {"manifest.json"}}
    manifest = _parse(files, "manifest.json", Manifest.model_validate_json)
    if not 1 <= manifest.lastlook_bundle <= FORMAT:
        raise LastlookError(
            f"The bundle has format {manifest.lastlook_bundle}, and this release reads up to {FORMAT}. "
            "Upgrade Lastlook."
        )
    if strays := names - {"manifest.json", *manifest.sha256}:
        raise damaged(f"{min(strays)[:80]!r} is not in its manifest")
    for name, checksum in manifest.sha256.items():
        if name not in names:
            raise damaged(f"{name[:80]!r} is missing")
        files[name] = read(name)
        if _sha256(files[name]) != checksum:
            raise damaged(f"{name[:80]!r} does not match its checksum")
    return files


def _parse(files: dict[str, bytes], name: str, parse: Callable[[bytes], T]) -> T:
    if name not in files:
        raise damaged(f"{name!r} is missing")
    try:
        return parse(files[name])
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:80]
        raise damaged(f"{name!r} is not valid{f' at {place!r}' * bool(place)} ({problem['msg']})") from error
    except (SafetensorError, KeyError, ValueError) as error:  # KeyError names a type that numpy lacks.
        raise damaged(f"{name!r} does not hold arrays of numbers") from error


def _check_columns(bundle: Bundle) -> None:
    design = bundle.card.design
    if len(design.classes) == 1 or bool(design.classes) != (design.task == "classification"):
        raise damaged("its classes do not suit its task")
    fitted_as = {"text": "category", "smiles": "number"}
    wanted = [
        (name, "text" if name in design.texts else fitted_as.get(kind := design.features[feature], kind))
        for feature, names in feature_columns(design).items()
        for name in names
    ]
    for entry, model in bundle.fits:
        if not wanted or [(column.name, column.kind) for column in model.preprocessing.columns] != wanted:
            raise damaged(f"the preprocessing of fold {entry.fit.fold} is for other columns than the model's")


def _check_models(bundle: Bundle) -> None:
    """Each is tried on a row of missing values, since only its family knows which shapes suit it."""
    card, types = bundle.card, {"number": pl.Float64(), "date": pl.Datetime()}
    kinds = bundle.models[0].preprocessing.kinds
    blank = pl.DataFrame(
        [pl.Series(name, [None], types.get(kind, pl.String())) for name, kind in kinds.items()]
    )
    matrices: dict[str, Array] = {}
    for entry, model in bundle.fits:
        try:
            if entry.preprocessing_file not in matrices:
                matrices[entry.preprocessing_file] = model.preprocessing.transform(blank)
        except (pl.exceptions.PolarsError, ValueError) as error:
            raise damaged(f"the preprocessing of fold {entry.fit.fold} is not sound") from error
        classes = len(card.design.classes)
        if model.of_matrix(matrices[entry.preprocessing_file]).shape != ((1, classes) if classes else (1,)):
            raise damaged(f"the weights in {entry.file('weights')} do not give the outputs of its task")
    if (
        card.domain
        and {name: seen.kind for name, seen in card.domain.columns.items()} != card.design.features
    ):
        raise damaged("its training ranges are for other columns than the model's")


def _check_rows(bundle: Bundle) -> None:
    """Whatever a bundle says, retraining must not reach its test rows."""

    def numbers(name: str) -> Array:
        rows = bundle.rows.get(name)
        if rows is None or rows.ndim != 1 or rows.dtype.kind != "i":
            raise damaged(f"it has no row numbers for {name!r}")
        return rows

    parts = [f"{fold}.{part}" for fold in bundle.folds for part in ("train", "validation")]
    source = bundle.card.source
    refitted = all(part.refit_epochs for part in bundle.card.parts.values())
    for name in ("train", "validation", "test", *parts):
        rows = numbers(name)
        if (rows < 0).any() or (rows >= source.rows + source.test_rows).any() or (np.diff(rows) <= 0).any():
            raise damaged(f"the row numbers of {name!r} do not ascend within the table")
        if not len(rows) and not (refitted and name.endswith(".validation")):
            raise damaged(f"{name!r} has no rows")
    development = bundle.development
    if development[-1] >= source.rows:
        raise damaged("it would train or validate on its test file")
    outside = any(not np.isin(numbers(name), development).all() for name in parts)
    if outside or np.isin(numbers("test"), development).any():
        raise damaged("it would train or validate on rows that are not for that")
    if bundle.card.test is not None and len(numbers("test_units")) != len(numbers("test")):
        raise damaged("its test rows and their units differ in number")
