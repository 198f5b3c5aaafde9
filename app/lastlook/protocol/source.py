"""How bundles and reports name the table that they came from."""

from pydantic import BaseModel


class Source(BaseModel):
    """The whole file's hash depends on the test rows, so it is None until they are opened."""

    name: str
    rows: int
    development_sha256: str
    file_sha256: str | None
