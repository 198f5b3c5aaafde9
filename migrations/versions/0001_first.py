"""The first format of a workspace."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

FINAL = "a final evaluation cannot be repeated, changed or deleted"
HISTORY = "the history of what was tried cannot be changed or erased"

# Name: (event, condition, message). INSERT OR REPLACE passes update and delete triggers, so each table that
# holds the record also refuses an insert that would replace a row.
GUARDS = {
    "final_is_single": (
        "INSERT ON final_evaluations",
        "EXISTS (SELECT 1 FROM final_evaluations WHERE id = NEW.id"
        " OR (experiment_id = NEW.experiment_id AND stage != 'withdrawn'))",
        FINAL,
    ),
    "final_plan_is_frozen": (
        "UPDATE OF id, created_at, experiment_id, plan, fit_ids, freshness ON final_evaluations",
        "1",
        FINAL,
    ),
    "final_only_moves_on": (
        "UPDATE ON final_evaluations",
        "(NEW.stage = 'scored') != (NEW.result IS NOT NULL) OR OLD.stage || '>' || NEW.stage NOT IN"
        " ('preparing>withdrawn', 'preparing>opened', 'opened>opened', 'opened>scored')",
        FINAL,
    ),
    "final_stays": ("DELETE ON final_evaluations", "1", FINAL),
    "test_predictions_are_single": (
        "INSERT ON test_predictions",
        "EXISTS (SELECT 1 FROM test_predictions WHERE experiment_id = NEW.experiment_id)",
        FINAL,
    ),
    "test_predictions_are_frozen": ("UPDATE ON test_predictions", "1", FINAL),
    "test_predictions_stay": (
        "DELETE ON test_predictions",
        "(SELECT deleted_at FROM experiments WHERE id = OLD.experiment_id) IS NULL",
        FINAL,
    ),
    "experiment_is_fixed": (
        "UPDATE OF id, dataset_id, schema, split_file, folds_file, ledger_file ON experiments",
        "1",
        "an experiment is fixed at its creation",
    ),
    "run_is_fixed": (
        "UPDATE OF id, experiment_id, role, model, settings, seeds, fit_count ON runs",
        "1",
        HISTORY,
    ),
    "budget_is_fixed": ("UPDATE ON budgets", "1", HISTORY),
    "export_is_fixed": ("UPDATE ON exports", "1", HISTORY),
}
for table in ("experiments", "runs", "budgets", "exports"):
    GUARDS[f"{table}_stay"] = (f"DELETE ON {table}", "1", HISTORY)
    GUARDS[f"{table}_are_not_replaced"] = (
        f"INSERT ON {table}",
        f"EXISTS (SELECT 1 FROM {table} WHERE id = NEW.id)",
        HISTORY,
    )


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("sample", sa.String(), nullable=True),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("columns", sa.JSON(), nullable=False),
        sa.Column("reading", sa.JSON(), nullable=False),
        sa.Column("original_file", sa.String(), nullable=False),
        sa.Column("table_file", sa.String(), nullable=False),
        sa.Column("fingerprints_file", sa.String(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "experiments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("schema", sa.Text(), nullable=False),
        sa.Column("findings", sa.Text(), nullable=False),
        sa.Column("rows", sa.JSON(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("floor", sa.Double(), nullable=True),
        sa.Column("split_file", sa.String(), nullable=False),
        sa.Column("folds_file", sa.String(), nullable=False),
        sa.Column("ledger_file", sa.String(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"],
            ["datasets.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_experiments_dataset_id", "experiments", ["dataset_id"])
    op.create_table(
        "budgets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("fits", sa.Integer(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_budgets_experiment_id", "budgets", ["experiment_id"])
    op.create_table(
        "final_evaluations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=False),
        sa.Column("fit_ids", sa.JSON(), nullable=False),
        sa.Column("freshness", sa.Text(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("result", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "ix_one_final",
        "final_evaluations",
        ["experiment_id"],
        unique=True,
        sqlite_where=sa.text("stage != 'withdrawn'"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("launch", sa.String(), nullable=False),
        sa.Column("payload", sa.JSON(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("served", sa.Double(), nullable=False),
        sa.Column("stride", sa.Integer(), nullable=False),
        sa.Column("worker", sa.String(), nullable=True),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jobs_experiment_id", "jobs", ["experiment_id"])
    op.create_index("ix_jobs_launch", "jobs", ["launch"])
    op.create_table(
        "searches",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("outer_folds", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_searches_experiment_id", "searches", ["experiment_id"])
    op.create_table(
        "test_predictions",
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.PrimaryKeyConstraint("experiment_id"),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("search_id", sa.Integer(), nullable=True),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("note", sa.String(), nullable=False),
        sa.Column("archived", sa.Boolean(), nullable=False),
        sa.Column("threshold", sa.Double(), nullable=False),
        sa.Column("after_test", sa.Boolean(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("seeds", sa.JSON(), nullable=False),
        sa.Column("folds_file", sa.String(), nullable=False),
        sa.Column("fit_count", sa.Integer(), nullable=False),
        sa.Column("fixed_epochs", sa.Integer(), nullable=True),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("stop_requested", sa.Boolean(), nullable=False),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("spread", sa.Double(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("versions", sa.JSON(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.ForeignKeyConstraint(
            ["search_id"],
            ["searches.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_runs_ranking", "runs", ["experiment_id", "role", "archived", "score"])
    op.create_index("ix_runs_revision", "runs", ["revision"])
    op.create_index("ix_runs_search_id", "runs", ["search_id"])
    op.create_table(
        "exports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("experiment_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("format", sa.String(), nullable=False),
        sa.Column("before_unlock", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment_id"],
            ["experiments.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_exports_experiment_id", "exports", ["experiment_id"])
    op.create_table(
        "fits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=True),
        sa.Column("seed", sa.Integer(), nullable=False),
        sa.Column("fold", sa.Integer(), nullable=False),
        sa.Column("epochs_run", sa.Integer(), nullable=False),
        sa.Column("within_epoch", sa.Double(), nullable=False),
        sa.Column("best_epoch", sa.Integer(), nullable=True),
        sa.Column("stale", sa.Integer(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("device", sa.String(), nullable=True),
        sa.Column("ending", sa.String(), nullable=True),
        sa.Column("error", sa.String(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("held_out_score", sa.Double(), nullable=True),
        sa.Column("metrics", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], ondelete="SET NULL"),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run_id", "seed", "fold"),
    )
    op.create_index("ix_fits_job_id", "fits", ["job_id"])
    op.create_table(
        "artifacts",
        sa.Column("fit_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["fit_id"],
            ["fits.id"],
        ),
        sa.PrimaryKeyConstraint("fit_id", "kind"),
    )
    op.create_table(
        "segments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("fit_id", sa.Integer(), nullable=False),
        sa.Column("first_epoch", sa.Integer(), nullable=False),
        sa.Column("values", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["fit_id"],
            ["fits.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("fit_id", "first_epoch"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_segments_cursor", "segments", ["fit_id", "id"])
    for name, (event, condition, message) in GUARDS.items():
        refusal = f"BEGIN SELECT RAISE(ABORT, '{message}'); END"
        op.execute(f"CREATE TRIGGER {name} BEFORE {event} WHEN {condition} {refusal}")
