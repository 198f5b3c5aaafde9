"""Sketches for record linkage, answers about tables in doubt, and each experiment's consent to reuse."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

REFUSAL = "BEGIN SELECT RAISE(ABORT, 'an answer cannot be changed or erased, only followed by another'); END"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("sketch_file", sa.String(), nullable=True))
    # Any two of the earlier datasets may share rows, so they start as one lineage.
    op.add_column("datasets", sa.Column("lineage", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("datasets", sa.Column("resembles", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("experiments", sa.Column("accept_reuse", sa.Boolean(), nullable=False, server_default="1"))
    op.create_table(
        "answers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("same_rows", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.execute(f"CREATE TRIGGER answer_is_fixed BEFORE UPDATE ON answers {REFUSAL}")
    op.execute(f"CREATE TRIGGER answers_stay BEFORE DELETE ON answers {REFUSAL}")
    op.execute(
        "CREATE TRIGGER answers_are_not_replaced BEFORE INSERT ON answers"
        f" WHEN EXISTS (SELECT 1 FROM answers WHERE id = NEW.id) {REFUSAL}"
    )
