"""Every error leaves through here: as JSON for the API, and as a page for a browser."""

from anyio import BrokenResourceError
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lastlook.errors import AmbiguousError, LastlookError, OverBudgetError
from lastlook.schemas.problems import explain, printable
from lastlook.schemas.responses import ErrorView, Problem
from lastlook.store.workspace import explain_storage_error
from lastlook.tables.limits import MAX_BYTES
from lastlook.web.rendering import render

JSON_BYTES = 2**20
HTTP_MESSAGES = {
    404: "There is nothing at this address. Check it, or start from the first page.",
    405: "This address does not take that method. /openapi.json lists what it takes.",
    413: f"The request is too large. The limit is {MAX_BYTES / 2**30:g} GB for a file, "
    f"and {JSON_BYTES / 2**20:g} MB for anything else.",
}


def is_api(request: Request) -> bool:
    return request.scope["path"].startswith("/api/") or not request.app.state.has_pages


def error_response(request: Request, status: int, error: ErrorView) -> Response:
    if is_api(request):
        return Response(error.model_dump_json(exclude_defaults=True), status, media_type="application/json")
    return render(request, "error.html", status_code=status, status=status, message=error.detail)


async def _on_error(request: Request, error: Exception) -> Response:
    # An upload that fills the disk surfaces as the cause of a parsing error.
    error = explain_storage_error(error.__cause__ or error) or error
    if isinstance(error, LastlookError):
        message = printable(error)
        needed = error.needed if isinstance(error, OverBudgetError) else {}
        problems = (
            [Problem(field=printable(error.field), message=message, needed=needed)] if error.field else []
        )
        choices = error.choices if isinstance(error, AmbiguousError) else []
        return error_response(
            request, error.status, ErrorView(detail=message, errors=problems, choices=choices)
        )
    if isinstance(error, RequestValidationError | ValidationError):
        return error_response(request, 422, explain(error.errors()))
    if isinstance(error, HTTPException):
        view = ErrorView(detail=HTTP_MESSAGES.get(error.status_code, error.detail))
        response = error_response(request, error.status_code, view)
        response.headers.update(error.headers or {})
        return response
    # An exception's own text may quote a row.
    return error_response(
        request, 500, ErrorView(detail="An internal error occurred. The server's log has more.")
    )


class LimitBodies:
    """Starlette's limit, which routes may raise. Its refusal is a bare phrase, so ours is sent instead."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = RequestBodyLimitMiddleware(app, max_body_size=JSON_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal replaced
            if (
                message.get("status") == 413
                and "text/plain" in Headers(raw=message["headers"])["content-type"]
            ):
                replaced = True
                refusal = error_response(Request(scope), 413, ErrorView(detail=HTTP_MESSAGES[413]))
                await refusal(scope, receive, send)
            if not replaced:
                await send(message)

        await self.app(scope, receive, send_or_replace)


class AllowLeaving:
    """FastAPI's event streams raise when a client leaves just as an event is on its way. That is no error."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except* BrokenResourceError:
            pass


def handle_errors(app: FastAPI) -> None:
    for kind in (LastlookError, RequestValidationError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _on_error)
    app.add_middleware(LimitBodies)
    app.add_middleware(AllowLeaving)
    # The framework's own last resort lies outside the guard, whose headers an error page needs too.
    app.add_middleware(ServerErrorMiddleware, handler=_on_error)
