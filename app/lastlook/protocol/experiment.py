"""What a user asks of an experiment, and what is then fixed for its whole life."""

from pydantic import BaseModel, ConfigDict

from lastlook.protocol.fields import Strict, setting
from lastlook.protocol.metrics import MetricName
from lastlook.protocol.task import Kind, MoleculeFeatures, SplitMethod, TargetScale, Task, Ungrouped

DEFAULT_FOLDS = 5
MOST_ROWS_FOLDED = 50_000
MAX_FOLDS = 20
MAX_REPEATS = 10


class SplitSpec(Strict):
    """How rows are dealt to the training, validation and test sets."""

    method: SplitMethod = setting(
        "random",
        "Split",
        "Random, in file order, by group, by time, by molecular scaffold, or as a column says.",
    )
    seed: int = setting(
        42, "Split seed", "Another seed gives other test rows.", expert=True, ge=0, le=2**32 - 1
    )
    column: str | None = setting(
        None, "Split column", "The column that holds the group, time, SMILES or set of each row."
    )
    ungrouped: Ungrouped | None = setting(
        None,
        "Rows without a group",
        "They belong to the group `above`, are `unused`, are `apart` as a group each, or `together` as one. "
        "It is asked if there are many; a few stay together.",
    )
    validation_share: float = setting(
        0.2, "Validation share", "The share of rows that choose between models.", expert=True, gt=0, lt=1
    )
    test_share: float = setting(
        0.2, "Test share", "The share of rows that stay locked until the end.", expert=True, gt=0, lt=1
    )

    @property
    def in_order(self) -> bool:
        """Whether training rows come before validation rows, and those before test rows."""
        return self.method in ("time", "ordered")


class ExperimentSpec(Strict):
    """A request for an experiment. What is left unset is decided from the table."""

    target: str = setting(..., "Target", "The column to predict.")
    task: Task | None = setting(
        None, "Task", "Classification predicts a class and regression a number. Guessed from the target."
    )
    positive_class: str | bool | int | float | None = setting(
        None, "Positive class", "With two classes, the one to detect."
    )
    exclude: list[str] = setting([], "Leave out", "Columns that the models must not see.")
    include: list[str] = setting(
        [], "Put back", "Columns to use although they look like identifiers, names or constants."
    )
    metric: MetricName | None = setting(
        None,
        "Selection metric",
        "Ranks runs on the validation rows. Log loss, RMSE or RMSLE by default.",
    )
    split: SplitSpec | None = setting(
        None, "Split", "What it leaves out is as these rows had it before, or else as the table calls for."
    )
    target_scale: TargetScale | None = setting(
        None,
        "Target scale",
        "Log learns log(1 + target), so that errors count as ratios. Predictions keep the target's units. "
        "Plain by default, unless the metric is RMSLE.",
    )
    folds: int | None = setting(
        None,
        "Folds",
        "1 keeps one validation set. More cross-validates on all rows outside the test set. By default "
        f"{DEFAULT_FOLDS}, up to {MOST_ROWS_FOLDED:,} such rows, unless a validation share or set is given.",
        ge=1,
        le=MAX_FOLDS,
    )
    repeats: int = setting(
        1,
        "Repeats",
        "How often cross-validation is repeated with new folds.",
        expert=True,
        ge=1,
        le=MAX_REPEATS,
    )
    molecules: MoleculeFeatures = setting(
        "descriptors",
        "Molecule features",
        "What a SMILES column becomes: descriptors, Morgan fingerprints or both.",
    )
    fresh_test: bool = setting(
        False, "Fresh test set", "Draw the test rows only from rows that no earlier experiment had."
    )


class Finding(BaseModel):
    """Something about the table that the user should know before the first run."""

    kind: str
    columns: list[str]
    message: str


class Schema(BaseModel):
    """An experiment with nothing left to decide. With two classes, index 1 is the positive one."""

    model_config = ConfigDict(frozen=True)

    target: str
    task: Task
    classes: list[str]
    features: dict[str, Kind]
    molecules: MoleculeFeatures
    metric: MetricName
    split: SplitSpec
    folds: int
    repeats: int
    target_scale: TargetScale = "plain"
    # No development row has a target below zero, so no prediction is.
    non_negative: bool = False
    # The features that are read as words. Any other text is a category.
    texts: list[str] = []
