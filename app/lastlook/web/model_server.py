"""One bundle's predictions as JSON, behind the same guards as the dashboard."""

import gc
from importlib.metadata import version
from typing import Annotated, Any

import polars as pl
import uvicorn
from fastapi import Body, FastAPI, Response
from pydantic_core import to_json

from lastlook.errors import LastlookError
from lastlook.export.loaded import LoadedModel
from lastlook.export.model_card import described
from lastlook.machine import is_loopback
from lastlook.web.errors import handle_errors
from lastlook.web.guards import Guard
from lastlook.web.listening import config_of, listen, url_of

MOST_BYTES = 16 * 2**20


def serve(model: LoadedModel, host: str, port: int, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise LastlookError(f"Other machines could reach {host}, so it needs a token. Give --token.")
    with listen(host, port) as listener:
        server = uvicorn.Server(config_of(create_app(model, token)))
        url = url_of(host, listener.getsockname()[1])
        print(
            f"The model is at {url}/predict and is described at {url}/openapi.json. Ctrl-C stops it.",
            flush=True,
        )
        gc.freeze()
        server.run([listener])


def create_app(model: LoadedModel, token: str | None) -> FastAPI:
    app = FastAPI(
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.has_pages = False
    handle_errors(app)
    app.add_middleware(Guard, token=token)
    app.openapi = lambda: _description(model)  # type: ignore[method-assign]

    @app.post("/predict", max_body_size=MOST_BYTES)
    def predict(given: Annotated[Any, Body()]) -> Response:
        rows = given if isinstance(given, list) else [given]
        if not all(isinstance(row, dict) for row in rows):
            raise LastlookError("Send JSON: a row as an object of its columns, or a list of such rows.")
        names = list(dict.fromkeys(name for row in rows for name in row))
        if not names:
            raise LastlookError(
                "There are no values. Send a row as an object of its columns, or a list of rows."
            )
        if len(names) * len(rows) > MOST_BYTES:
            raise LastlookError("The rows have too many different keys. Give each of them the same ones.")
        table = model.table(pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names]))
        # The cells that were sent go back as they came, under the names that the table gave them.
        keys, own = table.columns, table[:, len(names) :].iter_rows()
        answers = [
            dict(zip(keys, (*map(row.get, names), *cells), strict=True))
            for row, cells in zip(rows, own, strict=True)
        ]
        return Response(
            to_json(answers if isinstance(given, list) else answers[0], inf_nan_mode="null"),
            media_type="application/json",
        )

    return app


def _column(name: str, cells: list[Any]) -> pl.Series:
    if any(isinstance(cell, list | dict) for cell in cells):
        raise LastlookError(f"'{name}' holds a list or an object. Give it a single value.")
    if all(cell is None or (type(cell) in (int, float) and abs(cell) < 2**53) for cell in cells):
        return pl.Series(name, cells, pl.Float64, strict=False)
    return pl.Series(name, [cell if cell is None else str(cell) for cell in cells], pl.String)


def _description(model: LoadedModel) -> dict[str, Any]:
    card, design = model.card, model.card.design
    columns = {}
    for name, seen in model.answerer.domain.columns.items():
        types = (
            ["number", "string", "null"] if seen.kind == "number" else ["string", "number", "boolean", "null"]
        )
        examples = (
            seen.levels[:20] if seen.levels else [*seen.ends] if seen.ends and seen.kind == "number" else []
        )
        columns[name] = {
            "type": types,
            "description": described(card, name),
            "examples": examples,
        }
    numbers = [f"probability_{label}" for label in design.classes] or ["low", "high"]
    own = {name: {"type": ["number", "null"]} for name in numbers} | {
        "prediction": {"enum": [*design.classes, None]} if design.classes else {"type": ["number", "null"]},
        "warning": {"type": ["string", "null"]},
    }

    def one_or_many(name: str) -> dict[str, Any]:
        row = {"$ref": f"#/components/schemas/{name}"}
        return {
            "content": {"application/json": {"schema": {"anyOf": [row, {"type": "array", "items": row}]}}}
        }

    operation = {
        "summary": f"Predict {design.target} for a row, or for a list of rows",
        "requestBody": {"required": True, **one_or_many("Row")},
        "responses": {
            "200": {"description": "What was sent, with the predictions beside it.", **one_or_many("Answer")},
            "422": {"description": "The model cannot read the rows. `detail` says why."},
        },
    }
    schemas = {
        "Row": {"type": "object", "properties": columns, "required": list(columns)},
        "Answer": {"type": "object", "properties": own, "required": list(own)},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"{card.experiment}: {card.run}", "version": version("lastlook")},
        "paths": {"/predict": {"post": operation}},
        "components": {"schemas": schemas},
    }
