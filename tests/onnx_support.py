"""Feeds an exported graph as the manual says to."""

import onnxruntime
import polars as pl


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
