"""Who gets in: this machine's own pages and programs, or whoever holds the token."""

import hashlib
import hmac
from typing import Annotated
from urllib.parse import urlencode, urlsplit

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lastlook.machine import is_loopback
from lastlook.schemas.responses import ErrorView
from lastlook.web.errors import error_response, is_api
from lastlook.web.rendering import address_of, render, root_of

HEADERS = {
    # Plotly needs inline styles, and data: and blob: images for saving a chart.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; object-src 'none'; "
    "img-src 'self' data: blob:; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
LOGIN_DAYS = 30

login = APIRouter(include_in_schema=False)


def _hostname(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _cookie(token: str) -> tuple[str, str]:
    """Name and value. Browsers share cookies among ports, so each token has a name of its own."""
    digest = hmac.new(token.encode(), b"login", hashlib.sha256).hexdigest()
    return f"lastlook_{digest[:8]}", digest[8:]


def _is_from_another_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        opens_a_page = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and (is_api(request) or not opens_a_page)
    # Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses.
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _has_token(request: Request, token: str) -> bool:
    name, value = _cookie(token)
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return (scheme.lower() == "bearer" and _same(given, token)) or _same(request.cookies.get(name, ""), value)


def _refusal(request: Request, token: str | None) -> Response | None:
    # Another site can point its own name at 127.0.0.1. With a token that gains it nothing.
    if token is None and not is_loopback(_hostname(request.headers.get("host", ""))):
        detail = (
            "Without a token, Lastlook answers only to localhost. Use that name, or start it with --token."
        )
        return error_response(request, 403, ErrorView(detail=detail))
    if _is_from_another_site(request):
        detail = "This request came from another website. Open Lastlook's own page."
        return error_response(request, 403, ErrorView(detail=detail))
    path = request.scope["path"]
    if token is None or path == "/login" or path.startswith("/static/") or _has_token(request, token):
        return None
    if not is_api(request):
        wanted = address_of(request).removeprefix("./")
        query = f"?{urlencode({'next': wanted})}" if wanted and request.method == "GET" else ""
        return RedirectResponse(f"{root_of(request)}login{query}", 303)
    detail = "This server needs its token. Log in again, or send the header `Authorization: Bearer TOKEN`."
    response = error_response(request, 401, ErrorView(detail=detail))
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = _refusal(Request(scope), self.token) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send_with_headers)


def _onwards(page: str) -> Response:
    """The leading dot keeps any address on this server."""
    return RedirectResponse(f"./{page.lstrip('/')}", 303)


@login.get("/login")
async def login_page(request: Request, next: str = "") -> Response:
    token = request.app.state.token
    if token is None or _has_token(request, token):
        return _onwards(next)
    return render(request, "login.html", wrong=False)


@login.post("/login")
async def log_in(request: Request, token: Annotated[str, Form()] = "", next: str = "") -> Response:
    expected = request.app.state.token
    if expected is None or not _same(token.strip(), expected):
        return render(request, "login.html", status_code=401, wrong=True)
    response = _onwards(next)
    secure = request.url.scheme == "https"
    response.set_cookie(*_cookie(expected), LOGIN_DAYS * 86_400, httponly=True, samesite="lax", secure=secure)
    return response


@login.post("/logout")
async def log_out(request: Request) -> Response:
    response = RedirectResponse("login", 303)
    if token := request.app.state.token:
        response.delete_cookie(_cookie(token)[0])
    return response
