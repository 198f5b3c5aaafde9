"""The pages. They read through actions; their forms write through the API."""

from fastapi import APIRouter, Request, Response

from lastlook.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/")
def home(request: Request) -> Response:
    return render(request, "error.html", status=200, message="Lastlook")
