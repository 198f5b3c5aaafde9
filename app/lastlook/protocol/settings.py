"""Every training setting, declared once. Forms, API, command line and reference page are made from these."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from lastlook.protocol.task import Family, MetricName

MAX_EPOCHS = 100_000


class Strict(BaseModel):
    """Refuses unknown names, so that a misspelt setting is never silently ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


def setting(default: Any, title: str, help: str, *, expert: bool = False, **bounds: Any) -> Any:
    """A field with its line of help. Forms fold the expert ones away."""
    return Field(default, title=title, description=help, json_schema_extra={"expert": expert}, **bounds)


class FamilySettings(Strict):
    class_weights: Literal["none", "balanced"] = setting(
        "none",
        "Class weights",
        "Balanced makes every class count equally in training. It shifts probabilities towards rare classes.",
        expert=True,
    )


class StoppingSettings(FamilySettings):
    max_epochs: int = setting(
        200, "Most epochs", "An epoch is one pass over the training rows.", ge=1, le=MAX_EPOCHS
    )
    patience: int | None = setting(
        16,
        "Patience",
        "Stop after this many epochs without improvement. Switch it off to watch overfitting.",
        ge=1,
        le=MAX_EPOCHS,
    )
    min_delta: float = setting(
        1e-4,
        "Least improvement",
        "An epoch improves only if it beats the best so far by more than this.",
        expert=True,
        ge=0,
        le=1e12,
    )


class NetworkSettings(StoppingSettings):
    """A multilayer perceptron, stopped early on the validation rows."""

    model: Literal["mlp"] = "mlp"
    hidden: list[Annotated[int, Field(ge=1, le=4096)]] = setting(
        [64, 32], "Hidden layers", "Units in each hidden layer, such as 64, 32.", max_length=8
    )
    activation: Literal["relu", "tanh", "gelu", "silu"] = setting(
        "relu", "Activation", "The function applied after each hidden layer.", expert=True
    )
    dropout: float = setting(
        0.1, "Dropout", "The share of hidden units switched off in each training step.", ge=0, le=0.95
    )
    optimizer: Literal["adamw", "rmsprop", "sgd"] = setting(
        "adamw", "Optimiser", "AdamW, RMSprop (smoothing 0.9) or SGD (momentum 0.9).", expert=True
    )
    learning_rate: float = setting(
        0.003, "Learning rate", "The size of each step. Too large diverges; too small crawls.", gt=0, le=1e6
    )
    weight_decay: float = setting(
        0.01,
        "Weight decay",
        "Shrinks the weights a little at each step, apart from the gradient.",
        expert=True,
        ge=0,
        le=100,
    )
    batch_size: int = setting(32, "Batch size", "Rows in each training step.", expert=True, ge=1, le=65_536)
    averaging: float = setting(
        0.0,
        "Weight averaging",
        "Measure and keep a running mean of the weights over about this share of the steps so far. 0 is off.",
        expert=True,
        ge=0,
        le=1,
    )
    monitor: Literal["loss"] | MetricName = setting(
        "loss", "Monitored metric", "The validation metric that early stopping watches.", expert=True
    )
    bins: int = setting(
        0,
        "Number bins",
        "Also give each number as up to this many ramps between its quantiles, for sharp bends. 0 is off.",
        expert=True,
        ge=0,
        le=256,
    )


class LinearSettings(FamilySettings):
    """Logistic regression for classes, ridge for numbers."""

    model: Literal["linear"] = "linear"
    C: float = setting(1.0, "C", "For classes: smaller values shrink the weights more.", ge=1e-12, le=1e12)
    alpha: float = setting(1.0, "Alpha", "For numbers: larger values shrink the weights more.", ge=0, le=1e12)


class BoostingSettings(StoppingSettings):
    """Histogram gradient boosting. An epoch is one boosting round."""

    model: Literal["boosting"] = "boosting"
    max_epochs: int = setting(1000, "Most rounds", "Each round adds one tree a class.", ge=1, le=10_000)
    learning_rate: float = setting(0.1, "Learning rate", "How much each tree contributes.", gt=0, le=1)
    max_leaves: int = setting(31, "Leaves", "The most leaves in one tree.", ge=2, le=1024)
    min_leaf_rows: int = setting(
        20, "Rows in a leaf", "The fewest training rows in a leaf.", expert=True, ge=1, le=100_000
    )
    l2: float = setting(0.0, "L2 penalty", "Shrinks each leaf's value.", expert=True, ge=0, le=1e6)
    feature_share: float = setting(
        1.0, "Feature share", "The share of features tried at each split.", expert=True, gt=0, le=1
    )


Settings: TypeAlias = NetworkSettings | LinearSettings | BoostingSettings
FAMILIES: dict[Family, type[Settings]] = {
    "mlp": NetworkSettings,
    "linear": LinearSettings,
    "boosting": BoostingSettings,
}
FAMILY_NAMES: dict[Family, str] = {"mlp": "Network", "linear": "Linear", "boosting": "Boosting"}
StoredSettings: TypeAlias = Annotated[Settings, Field(discriminator="model")]
parse_settings = TypeAdapter[Settings](StoredSettings).validate_python


def number_bins(settings: Settings) -> int:
    """All that preprocessing takes from a run's settings."""
    return settings.bins if isinstance(settings, NetworkSettings) else 0
