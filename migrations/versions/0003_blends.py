"""The weights of a blend, which are fixed once they are chosen."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("weights", sa.JSON(), nullable=True))
    op.execute(
        "CREATE TRIGGER weights_are_fixed BEFORE UPDATE OF weights ON runs WHEN OLD.weights IS NOT NULL"
        " BEGIN SELECT RAISE(ABORT, 'the history of what was tried cannot be changed or erased'); END"
    )
