"""A handle on a dataset."""

from typing import Any, cast

from lastlook.client.connection import Handle
from lastlook.client.experiments import Experiment
from lastlook.schemas.responses import DatasetView, DoubtView, EarlierUse
from lastlook.tables.design.suggestions import Suggestions


class Dataset(DatasetView, Handle):
    """An uploaded table."""

    @property
    def _path(self) -> str:
        return f"/datasets/{self.id}"

    def create_experiment(self, name: str, target: str, **fields: Any) -> Experiment:
        """Fix target, features and split. One that reuses earlier test rows needs `accept_reuse=True`."""
        body = {"name": name, "dataset_id": self.id, "target": target} | fields
        return self._api.post(Experiment, "/experiments", body)

    def suggestions(self, target: str | None = None) -> Suggestions:
        return self._api.get(Suggestions, f"{self._path}/suggestions", target=target)

    def earlier_use(self, target: str | None = None) -> EarlierUse | None:
        """What earlier experiments did with these rows."""
        return self._api.get(cast(Any, EarlierUse | None), f"{self._path}/earlier", target=target)

    def doubts(self) -> list[DoubtView]:
        """The used tables that this one resembles, although their rows could not be linked."""
        return self._api.get(list[DoubtView], f"{self._path}/doubts")

    def answer(self, *, same_rows: bool) -> None:
        """Say, on the record, whether it holds any of their rows."""
        for id in {doubt.dataset_id for doubt in self.doubts()}:
            self._api.send("POST", f"/datasets/{id}/answer", {"same_rows": same_rows})

    def reread(self, **options: Any) -> "Dataset":
        """The same file read with corrections, as a new dataset."""
        return self._api.post(Dataset, f"{self._path}/reread", options)

    def delete(self) -> None:
        self._api.send("DELETE", self._path)
