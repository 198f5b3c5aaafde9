"""Uses exported models as the manual says to."""

import onnxruntime
import polars as pl

import lastlook
from lastlook.export import bundle_file
from lastlook.tables.writing import to_csv
from lastlook_worker import offline
from lastlook_worker.reproduction import reproduce


def as_input(column):
    column = column.alias("")
    if column.dtype == pl.String:
        return column.fill_null("").to_numpy()
    if column.dtype == pl.Datetime:
        return column.dt.epoch("us").to_numpy() / 1e6
    return column.cast(pl.Float64).to_numpy()


def run_onnx(content, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options)
    return session.run(None, {port.name: as_input(frame[port.name]) for port in session.get_inputs()})


def download(api, path, target, **params):
    response = api.get(path, params=params)
    assert response.status_code == 200, response.text
    target.write_bytes(response.content)
    return target


def written(table, path):
    table.write_csv(path)
    return path


def predicted_csv(bundle, file):
    return to_csv(lastlook.load(bundle).table(file))


def reproduced(path, file):
    bundle, lines = bundle_file.load(path), []
    frame = offline.read_original(bundle, file)
    return reproduce(bundle, frame, file, lines.append), "\n".join(lines)
