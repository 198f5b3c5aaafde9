"""Where a run goes wrong, on the development rows."""

import polars as pl
import pytest

from lastlook.client import Client
from lastlook.errors import LastlookError
from testbed.server import make_table


@pytest.fixture(scope="module")
def trained(server):
    """Row 17 has a slip of the decimal point."""
    table = make_table(task="regression").with_columns(
        y=pl.when(pl.int_range(300) == 17).then(pl.col("y") * 2).otherwise("y"),
        sample_id=pl.format("=S{}", pl.int_range(300)),
        set=pl.when(pl.int_range(300) < 240).then(pl.lit("train")).otherwise(pl.lit("test")),
    )
    made = server.api.experiment(table, split={"method": "column", "column": "set"}, folds=3)
    experiment = Client(server.url).experiment(made["id"])
    return table, experiment, experiment.train("linear", alpha=2).wait()


def test_the_worst_row_and_its_point_carry_its_id(trained):
    table, _, run = trained
    worst = run.worst_rows()[0]
    assert (worst.row, worst.actual, worst.values["sample_id"]) == (17, table["y"][17], "=S17")
    points = run.diagnostics().diagnostics.residuals
    assert "=S17" in points.labels[points.residual.index(max(points.residual))]


def test_error_by_a_column_follows_from_the_validation_predictions(trained):
    table, _, run = trained
    rows = run.validation_predictions()
    assert rows["sample_id"].to_list() == table["sample_id"][:240].to_list()
    errors = (rows["actual"] - rows["prediction"]).abs()
    groups = run.errors_by("colour")
    assert [each.level for each in groups] == ["blue", "green", "red"]
    for group in groups:
        assert group.metrics["mae"].value == pytest.approx(
            errors.filter(table["colour"][:240] == group.level).mean()
        )
    with pytest.raises(LastlookError, match="no column"):
        run.errors_by("height")


def test_effects_have_the_direction_of_the_truth(trained):
    effects = trained[2].effects()
    assert (effects["a"].shape, effects["b"].shape) == ("rises", "falls")
    assert effects["colour"].shape.startswith("highest for red")


def test_the_profile_counts_training_rows_and_a_feature_can_be_left_out(trained):
    _, experiment, _ = trained
    profile = experiment.profile()
    assert [each.name for each in profile.columns] == ["y", *experiment.features]
    assert {sum(bar.rows for bar in each.bars) for each in profile.columns} == {240}
    assert profile.strongest[0].name == "a"
    assert experiment.without("a").features == ["b", "c", "colour"]
    with pytest.raises(LastlookError, match="not a feature"):
        experiment.without("y")
