"""Puts the application together."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from lastlook.assets import asset_folder
from lastlook.store.workspace import Workspace
from lastlook.web import api, guards, pages, progress
from lastlook.web.errors import handle_errors
from lastlook.web.hub import Hub


class CompressPages:
    """Not the API: on loopback, compressing a long curve takes longer than sending it."""

    def __init__(self, app: ASGIApp) -> None:
        self.plain, self.compressing = app, GZipMiddleware(app, compresslevel=6)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.plain if scope.get("path", "").startswith("/api/") else self.compressing
        await app(scope, receive, send)


def create_app(workspace: Workspace, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="Lastlook",
        version=version("lastlook"),
        # FastAPI's own documentation pages load their scripts from another host.
        docs_url=None,
        redoc_url=None,
        # Its redirects are absolute, and would leave a path prefix behind.
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.workspace, app.state.token, app.state.hub = workspace, token, Hub(workspace)
    app.state.has_pages = True
    handle_errors(app)
    app.add_middleware(progress.Metered)
    app.add_middleware(CompressPages)
    app.add_middleware(guards.Guard, token=token)
    for router in (api.router, progress.router, pages.router, guards.login):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=asset_folder("static")))
    return app
