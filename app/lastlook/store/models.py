"""The tables. The triggers that keep the record from being rewritten are in the migrations."""

from datetime import datetime
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias

from sqlalchemy import JSON, ColumnElement, ForeignKey, Index, String, UniqueConstraint, exists, or_, text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, object_session, relationship

from lastlook.families.blend import BlendSettings
from lastlook.families.family import Family
from lastlook.families.registry import FAMILIES, AnySettings
from lastlook.protocol.experiment import Finding, Schema
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.plan import Freshness, Plan, Result
from lastlook.protocol.settings import Settings
from lastlook.protocol.task import Status
from lastlook.store.columns import Checked, Document, Moment, now

# Only the first two are the user's to see and choose; the others serve a nested estimate or a plan.
Role: TypeAlias = Literal["baseline", "candidate", "nested", "refit"]
JobKind: TypeAlias = Literal["train", "blend", "final", "predict", "importance"]
ArtifactKind: TypeAlias = Literal["checkpoint", "weights", "preprocessing", "predictions"]
# A plan whose models cannot be made is withdrawn, which is possible only while the rows are unread.
Stage: TypeAlias = Literal["preparing", "withdrawn", "opened", "scored"]

ROWS = "rows"

NEXT_REVISION = text("(SELECT coalesce(max(revision), 0) + 1 FROM runs)")


class Base(DeclarativeBase):
    pass


class Entity(Base):
    __abstract__ = True

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(Moment, default=now)


class Dataset(Entity):
    __tablename__ = "datasets"

    name: Mapped[str]
    sample: Mapped[str | None]
    rows: Mapped[int]
    columns: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    reading: Mapped[dict[str, Any]] = mapped_column(JSON)
    original_file: Mapped[str]
    table_file: Mapped[str]
    fingerprints_file: Mapped[str]
    sketch_file: Mapped[str | None]
    # Datasets that share rows, or may, have the same number. Others need never be compared.
    lineage: Mapped[int] = mapped_column(server_default="0")
    # The earlier datasets that it is much like, although their rows could not be linked.
    resembles: Mapped[list[int]] = mapped_column(JSON, server_default="[]")
    deleted_at: Mapped[datetime | None] = mapped_column(Moment)


class Answer(Entity):
    """Whether a dataset holds the rows of those that it resembles. Its newest answer is in force."""

    __tablename__ = "answers"

    dataset_id: Mapped[int] = mapped_column(ForeignKey("datasets.id"))
    same_rows: Mapped[bool]


class Experiment(Entity):
    """Also an entry in the ledger: the row and its `ledger_file` outlive deletion.

    A separate test file's rows are numbered after the dataset's, and `test_table_file` holds them with
    the dataset's names and kinds. A later cohort is an experiment with only such rows, a final evaluation of
    the plan of the experiment that it is `cohort_of`, and no runs.
    """

    __tablename__ = "experiments"

    name: Mapped[str]
    dataset_id: Mapped[int] = mapped_column(ForeignKey("datasets.id"), index=True)
    schema: Mapped[Schema] = mapped_column(Document(Schema))
    findings: Mapped[list[Finding]] = mapped_column(Document(list[Finding]))
    rows: Mapped[dict[str, int]] = mapped_column(JSON)
    width: Mapped[int]
    floor: Mapped[float | None]
    split_file: Mapped[str]
    folds_file: Mapped[str]
    ledger_file: Mapped[str]
    accept_reuse: Mapped[bool] = mapped_column(server_default="1")
    deleted_at: Mapped[datetime | None] = mapped_column(Moment)

    test_dataset_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id"))
    test_table_file: Mapped[str | None]
    cohort_of: Mapped[int | None] = mapped_column(ForeignKey("experiments.id"))

    dataset: Mapped[Dataset] = relationship(foreign_keys=dataset_id)
    test_dataset: Mapped[Dataset | None] = relationship(foreign_keys=test_dataset_id)

    @property
    def test_offset(self) -> int:
        """Less this, a test row's number is its place in its own file."""
        return self.dataset.rows if self.test_table_file else 0


class Budget(Entity):
    """A family's newest row is in force; the older ones are the record of its raises."""

    __tablename__ = "budgets"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    model: Mapped[str]
    fits: Mapped[int]
    reason: Mapped[str]


class Search(Entity):
    __tablename__ = "searches"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    name: Mapped[str]
    outer_folds: Mapped[int | None]


class Run(Entity):
    __tablename__ = "runs"
    # An experiment's page asks its questions of these, and never reads all its runs.
    __table_args__ = (
        Index("ix_runs_ranking", "experiment_id", "role", "archived", "score"),
        Index(
            "ix_runs_blends",
            "experiment_id",
            "role",
            "archived",
            "score",
            sqlite_where=text("weights IS NOT NULL"),
        ),
        Index("ix_runs_spending", "experiment_id", "role", "model", "fit_count", "score"),
        Index("ix_runs_settings", "experiment_id", "role", "settings"),
        Index("ix_runs_status", "experiment_id", "role", "status"),
    )

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"))
    search_id: Mapped[int | None] = mapped_column(ForeignKey("searches.id"), index=True)
    role: Mapped[Role] = mapped_column(String)
    name: Mapped[str]
    note: Mapped[str] = mapped_column(default="")
    archived: Mapped[bool] = mapped_column(default=False)
    threshold: Mapped[float] = mapped_column(default=0.5)
    after_test: Mapped[bool] = mapped_column(default=False)

    model: Mapped[str]
    settings: Mapped[Settings] = mapped_column(Document(AnySettings))
    seeds: Mapped[list[int]] = mapped_column(JSON)
    folds_file: Mapped[str]
    fit_count: Mapped[int]
    fixed_epochs: Mapped[int | None]

    status: Mapped[Status] = mapped_column(String, default="queued")
    # A request, apart from the status: the worker answers it at the end of its slice.
    stop_requested: Mapped[bool] = mapped_column(default=False)
    error: Mapped[str | None]
    score: Mapped[float | None]
    spread: Mapped[float | None]
    # A blend's, in the order of its members.
    weights: Mapped[list[float] | None] = mapped_column(JSON(none_as_null=True))
    # When a model that was trained outside last repeated its validation predictions.
    repeated_at: Mapped[datetime | None] = mapped_column(Moment)
    seconds: Mapped[float] = mapped_column(default=0.0)
    versions: Mapped[dict[str, str]] = mapped_column(JSON, default=dict)
    # Rises across the whole table, so that one query tells every watcher what has changed.
    revision: Mapped[int] = mapped_column(default=NEXT_REVISION, onupdate=NEXT_REVISION, index=True)

    experiment: Mapped[Experiment] = relationship()
    fits: Mapped[list["Fit"]] = relationship(back_populates="run", order_by="Fit.id")

    @property
    def baseline(self) -> bool:
        return self.role == "baseline"

    @property
    def metrics(self) -> dict[MetricName, float]:
        """The mean over all fits of each metric that all of them have."""
        names = [name for name in self.fits[0].metrics if all(name in fit.metrics for fit in self.fits)]
        return {name: fmean(fit.metrics[name] for fit in self.fits) for name in names}

    @property
    def family(self) -> Family[Any]:
        return FAMILIES[self.model]

    @property
    def member_ids(self) -> list[int]:
        """Empty for any run but a blend."""
        return self.settings.members if isinstance(self.settings, BlendSettings) else []

    @property
    def members(self) -> list["Member"]:
        """A blend's runs. They have no weights until it has finished."""
        weights = dict(zip(self.member_ids, self.weights or [], strict=False))
        return [Member(id, weights.get(id)) for id in self.member_ids]

    def parts(self, seeds: Literal["first", "all"]) -> list[tuple["Run", float, list["Fit"]]]:
        """The trained runs that make its predictions, with their weights and fits. A blend has all seeds."""
        session = object_session(self)
        assert session
        weighted = [(session.get_one(Run, id), weight) for id, weight in self.members if weight]
        return [(run, weight, run.fits) for run, weight in weighted] or [(self, 1.0, self.fits_of(seeds))]

    def shares_of(self, seeds: Literal["first", "all"]) -> dict[int, float]:
        """Its predictor: each fit's id, with its share of the prediction."""
        return {fit.id: weight / len(fits) for _, weight, fits in self.parts(seeds) for fit in fits}

    def fits_of(self, seeds: Literal["first", "all"]) -> list["Fit"]:
        return [fit for fit in self.fits if seeds == "all" or fit.seed == self.seeds[0]]


class Member(NamedTuple):
    run_id: int
    weight: float | None


class Job(Entity):
    """Work that waits or is being done. Ids are never reused, so an old lease cannot fit a new job."""

    __tablename__ = "jobs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    kind: Mapped[JobKind] = mapped_column(String)
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    launch: Mapped[str] = mapped_column(index=True)
    payload: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)

    urgent: Mapped[bool] = mapped_column(default=False)
    served: Mapped[float] = mapped_column(default=0.0)
    stride: Mapped[int] = mapped_column(default=1)

    worker: Mapped[str | None]
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


class Fit(Base):
    __tablename__ = "fits"
    __table_args__ = (UniqueConstraint("run_id", "seed", "fold"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    seed: Mapped[int]
    fold: Mapped[int]

    epochs_run: Mapped[int] = mapped_column(default=0)
    within_epoch: Mapped[float] = mapped_column(default=0.0)
    best_epoch: Mapped[int | None]
    stale: Mapped[int] = mapped_column(default=0)
    seconds: Mapped[float] = mapped_column(default=0.0)
    device: Mapped[str | None]

    ending: Mapped[str | None]
    error: Mapped[str | None]
    score: Mapped[float | None]
    held_out_score: Mapped[float | None]
    metrics: Mapped[dict[MetricName, float]] = mapped_column(JSON, default=dict)

    run: Mapped[Run] = relationship(back_populates="fits")
    job: Mapped[Job | None] = relationship()


class Segment(Base):
    """The epochs that one slice added to a fit's curve. Its id is the cursor of the event streams."""

    __tablename__ = "segments"
    __table_args__ = (
        UniqueConstraint("fit_id", "first_epoch"),
        Index("ix_segments_cursor", "fit_id", "id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    fit_id: Mapped[int] = mapped_column(ForeignKey("fits.id"))
    first_epoch: Mapped[int]
    values: Mapped[bytes] = mapped_column(Checked)


class Artifact(Base):
    """Kept in the database, so that a checkpoint and its epochs cost one commit and cannot part."""

    __tablename__ = "artifacts"

    fit_id: Mapped[int] = mapped_column(ForeignKey("fits.id"), primary_key=True)
    kind: Mapped[ArtifactKind] = mapped_column(String, primary_key=True)
    content: Mapped[bytes] = mapped_column(Checked)


class Final(Entity):
    __tablename__ = "final_evaluations"
    __table_args__ = (
        Index("ix_one_final", "experiment_id", unique=True, sqlite_where=text("stage != 'withdrawn'")),
    )

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"))
    plan: Mapped[Plan] = mapped_column(Document(Plan))
    # For each entrant of the plan, the fits whose predictions are averaged.
    fit_ids: Mapped[list[list[int]]] = mapped_column(JSON)
    freshness: Mapped[Freshness] = mapped_column(Document(Freshness))
    stage: Mapped[Stage] = mapped_column(String, default="preparing")
    error: Mapped[str | None]
    result: Mapped[Result | None] = mapped_column(Document(Result))

    answers: Mapped[list["OutsideAnswer"]] = relationship()

    @property
    def awaited(self) -> list[int]:
        """The outside runs whose test predictions have yet to come."""
        if self.stage != "opened":
            return []
        answered = {answer.run_id for answer in self.answers}
        return [each.run_id for each in self.plan.entrants if each.outside and each.run_id not in answered]

    @property
    def shares(self) -> list[dict[int, float]]:
        entrants = zip(self.plan.entrants, self.fit_ids, strict=True)
        return [dict(zip(ids, entrant.shares(len(ids)), strict=True)) for entrant, ids in entrants]


class OutsideAnswer(Base):
    """An outside model's predictions for the test rows."""

    __tablename__ = "outside_answers"

    final_id: Mapped[int] = mapped_column(ForeignKey("final_evaluations.id"), primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    content: Mapped[bytes] = mapped_column(Checked, deferred=True)


class FinalPredictions(Base):
    """Apart from the result: they are data, and go when the experiment is deleted."""

    __tablename__ = "test_predictions"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), primary_key=True)
    content: Mapped[bytes] = mapped_column(Checked)


class Export(Entity):
    """A model that has left, or in the `format` ROWS the development rows, under the baseline's id."""

    __tablename__ = "exports"

    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id"), index=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    format: Mapped[str]
    before_unlock: Mapped[bool]


def uses(dataset_id: Any) -> ColumnElement[bool]:
    """Whether an experiment has a dataset as its table or its test file."""
    return or_(Experiment.dataset_id == dataset_id, Experiment.test_dataset_id == dataset_id)


IS_STANDING = Final.stage != "withdrawn"
IS_OPENED = exists().where(Final.experiment_id == Experiment.id, IS_STANDING)
# Anything more than the automatic baseline.
IS_PURSUED = or_(
    exists().where(Run.experiment_id == Experiment.id, Run.role == "candidate"),
    exists().where(Export.experiment_id == Experiment.id),
    IS_OPENED,
)
# A deleted dataset's sketch stays only for as long as there is a use of its rows to remember.
KEEPS_SKETCH = or_(Dataset.deleted_at.is_(None), exists().where(uses(Dataset.id), IS_PURSUED))
