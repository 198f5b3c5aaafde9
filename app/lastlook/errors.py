"""Errors meant for users. Each message names the cause and what to do."""


class LastlookError(Exception):
    """Input that cannot be used. `field` names the setting at fault, so a form can show the message there."""

    status = 422

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class NotFoundError(LastlookError):
    status = 404


class ConflictError(LastlookError):
    """A sound request that the present state forbids."""

    status = 409


class TooLargeError(LastlookError):
    status = 413
