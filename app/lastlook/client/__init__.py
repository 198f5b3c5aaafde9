"""Lastlook from scripts and notebooks. Everything goes through the API, so the same lock holds."""

import os
from typing import Any, Self
from urllib.parse import quote

from lastlook.client.connection import Connection, as_json
from lastlook.client.datasets import Dataset
from lastlook.client.experiments import Experiment
from lastlook.client.frames import TableLike, as_upload
from lastlook.client.results import Cohort, Final
from lastlook.client.runs import Run, Search
from lastlook.errors import LastlookError
from lastlook.schemas.responses import DatasetSummary, ExperimentSummary, Health, SampleView
from lastlook.schemas.results import LedgerEntry

__all__ = ["Client", "Cohort", "Dataset", "Experiment", "Final", "LastlookError", "Run", "Search"]

DEFAULT_URL = "http://127.0.0.1:8765"


class Client:
    """A server's address, with any path prefix, and its token: by default LASTLOOK_URL and LASTLOOK_TOKEN."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = url or os.environ.get("LASTLOOK_URL") or DEFAULT_URL
        self._api = Connection(self.url, token or os.environ.get("LASTLOOK_TOKEN"))

    def health(self) -> Health:
        return self._api.get(Health, "/health")

    def upload(self, table: TableLike, name: str | None = None, **options: Any) -> Dataset:
        """A file's path, or a pandas or polars frame. `options` correct how it is read."""
        with as_upload(table) as upload:
            fields = {"name": upload.name} if upload.is_frame and not name else {}
            files = {"file": (name or upload.name, upload.content)}
            return self._api.post(
                Dataset, "/datasets", files=files, data={"options": as_json(options), **fields}
            )

    def samples(self) -> list[SampleView]:
        return self._api.get(list[SampleView], "/samples")

    def load_sample(self, key: str) -> Dataset:
        return self._api.post(Dataset, f"/samples/{quote(key, safe='')}")

    def start_sample(self, key: str) -> Run:
        """Create a sample's own experiment, and launch its first run."""
        return self._api.post(Run, f"/samples/{quote(key, safe='')}/start")

    def datasets(self) -> list[DatasetSummary]:
        return self._api.get(list[DatasetSummary], "/datasets")

    def dataset(self, id: int) -> Dataset:
        return self._api.get(Dataset, f"/datasets/{id}")

    def experiments(self) -> list[ExperimentSummary]:
        return self._api.get(list[ExperimentSummary], "/experiments")

    def experiment(self, id: int) -> Experiment:
        return self._api.get(Experiment, f"/experiments/{id}")

    def run(self, id: int) -> Run:
        return self._api.get(Run, f"/runs/{id}")

    def search(self, id: int) -> Search:
        return self._api.get(Search, f"/searches/{id}")

    def ledger(self) -> list[LedgerEntry]:
        """Every experiment that the workspace has had, deleted ones too."""
        return self._api.get(list[LedgerEntry], "/ledger")

    def close(self) -> None:
        self._api.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
