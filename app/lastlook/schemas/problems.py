"""Pydantic's objections in plain words, for the API, pages and experiment files alike."""

from collections.abc import Iterable, Mapping
from typing import Any

from lastlook.families.registry import FAMILIES, trained_families
from lastlook.schemas.responses import ErrorView, Problem

MOST_PROBLEMS = 20
# By the type of the error. Its context fills the gaps.
WORDS = {
    "extra_forbidden": "There is no such setting here. Check its spelling",
    "missing": "This is required",
    "greater_than": "Give a number above {gt}",
    "greater_than_equal": "Give {ge} or more",
    "less_than": "Give a number below {lt}",
    "less_than_equal": "Give {le} or less",
    "literal_error": "Choose {expected}",
    "string_too_short": "This cannot be empty",
    "string_too_long": "Use at most {max_length} characters",
    "too_short": "Give at least {min_length}",
    "too_long": "Give at most {max_length}, not {actual_length}",
    "string_type": "Give text",
    "list_type": "Give a list of values",
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "Give a number, such as 0.25"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "Give a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "Give true or false"),
}


def printable(text: object) -> str:
    """JSON can carry half a surrogate pair, which no response could then be encoded with."""
    return str(text).encode(errors="replace").decode()


def explain(errors: Iterable[Any], titles: Mapping[str, str] | None = None) -> ErrorView:
    """One problem a field. The detail says where, as in "runs 2, dropout", by the fields' titles if given."""
    found: dict[str, Problem] = {}
    # Where a value fits one member of a union by type but not by bounds, that is the error worth showing.
    for error in sorted(
        errors, key=lambda error: (error["type"] == "list_type", error["type"].endswith("_type"))
    ):
        path, message = _path(error["loc"]), _message(error)
        if error["type"].startswith("union_tag"):
            path, message = [*path, "model"], f"Choose one of {', '.join(trained_families())}"
        while path and isinstance(path[-1], int):
            path.pop()
        steps = (f" {p + 1}" if isinstance(p, int) else f", {(titles or {}).get(p, p)}" for p in path)
        field = ".".join(part for part in path if isinstance(part, str))
        problem = Problem(field=printable(field), message=f"{printable(message)}.")
        found.setdefault(printable("".join(steps)[2:]) or "Request", problem)
    shown = list(found.items())[:MOST_PROBLEMS]
    return ErrorView(
        detail=" ".join(f"{place}: {problem.message}" for place, problem in shown),
        errors=[problem for _, problem in shown],
    )


def _message(error: Any) -> str:
    if error["type"] not in WORDS:
        return error["msg"].removeprefix("Value error, ")
    context = {
        name: f"{value:,.12g}" if isinstance(value, int | float) else value
        for name, value in error.get("ctx", {}).items()
    }
    return WORDS[error["type"]].format_map(context)


def _path(location: Iterable[str | int]) -> list[str | int]:
    """Without the part of the request and the names of a union's members, which mean nothing to a user."""
    unsaid = ("body", "query", "path", *FAMILIES)
    return [p for p in location if isinstance(p, int) or not (p in unsaid or set("[-") & set(p))]
