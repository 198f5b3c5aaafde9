"""Blends, models trained outside, separate test files and later cohorts."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ANSWER = "the first complete answer stands"
# Name: (event, condition, message).
GUARDS = {
    "weights_are_fixed": ("UPDATE OF weights ON runs", "OLD.weights IS NOT NULL", "the weights are fixed"),
    "test_file_is_fixed": (
        "UPDATE OF test_dataset_id, test_table_file, cohort_of ON experiments",
        "1",
        "an experiment is fixed at its creation",
    ),
    "outside_answer_is_single": (
        "INSERT ON outside_answers",
        "EXISTS (SELECT 1 FROM outside_answers WHERE final_id = NEW.final_id AND run_id = NEW.run_id)",
        ANSWER,
    ),
    "outside_answer_is_fixed": ("UPDATE ON outside_answers", "1", ANSWER),
    "outside_answers_stay": (
        "DELETE ON outside_answers",
        "(SELECT deleted_at FROM experiments JOIN final_evaluations ON experiment_id = experiments.id"
        " WHERE final_evaluations.id = OLD.final_id) IS NULL",
        ANSWER,
    ),
}


def upgrade() -> None:
    op.add_column("runs", sa.Column("weights", sa.JSON(), nullable=True))
    op.add_column("runs", sa.Column("repeated_at", sa.DateTime(), nullable=True))
    op.add_column("experiments", sa.Column("test_table_file", sa.String(), nullable=True))
    # Alembic would rebuild the table for a foreign key, and lose its triggers.
    op.execute("ALTER TABLE experiments ADD COLUMN test_dataset_id INTEGER REFERENCES datasets (id)")
    op.execute("ALTER TABLE experiments ADD COLUMN cohort_of INTEGER REFERENCES experiments (id)")
    op.create_table(
        "outside_answers",
        sa.Column("final_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["final_id"], ["final_evaluations.id"]),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"]),
        sa.PrimaryKeyConstraint("final_id", "run_id"),
    )
    for name, (event, condition, message) in GUARDS.items():
        refusal = f"BEGIN SELECT RAISE(ABORT, '{message}'); END"
        op.execute(f"CREATE TRIGGER {name} BEFORE {event} WHEN {condition} {refusal}")
