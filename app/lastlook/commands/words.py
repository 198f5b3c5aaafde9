"""Users' text on its way to a terminal."""

import json

from lastlook.errors import AmbiguousError, LastlookError


def harmless(text: str) -> str:
    plain = text.replace("\xa0", " ")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in plain)


def explained(error: LastlookError) -> str:
    """A question is followed by the option that gives each answer."""
    choices = error.choices if isinstance(error, AmbiguousError) else []
    answers = (f"  {json.dumps({error.field: value})}  {label}" for value, label in choices)
    return "\n".join(map(harmless, [str(error), *answers]))
