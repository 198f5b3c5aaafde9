"""Errors meant for users. Each message names the cause and what to do."""

from typing import Any


class LastlookError(Exception):
    """Input that cannot be used. `field` names the setting at fault, so a form can show the message there."""

    status = 422

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class AmbiguousError(LastlookError):
    """Only the user can know. `choices` holds (value, label) pairs for `field`."""

    def __init__(self, message: str, field: str, choices: list[tuple[Any, str]]) -> None:
        super().__init__(message, field)
        self.choices = choices


class NotFoundError(LastlookError):
    status = 404


class ConflictError(LastlookError):
    """A sound request that the present state forbids."""

    status = 409


class OverBudgetError(ConflictError):
    """`needed` holds the budgets, by family, that would allow the launch."""

    def __init__(self, message: str, needed: dict[str, int]) -> None:
        super().__init__(message, "budget")
        self.needed = needed


class TooLargeError(LastlookError):
    status = 413


class UnavailableError(LastlookError):
    """Nothing is wrong with the request; it can be sent again once the cause is gone."""

    status = 503


class DamagedError(ConflictError):
    """Something stored no longer matches its checksum."""
