"""Indexes for experiments with very many runs."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    ranking = ["experiment_id", "role", "archived", "score"]
    op.create_index("ix_runs_blends", "runs", ranking, sqlite_where=sa.text("weights IS NOT NULL"))
    op.create_index("ix_runs_spending", "runs", ["experiment_id", "role", "model", "fit_count", "score"])
    op.create_index("ix_runs_settings", "runs", ["experiment_id", "role", "settings"])
    op.create_index("ix_runs_status", "runs", ["experiment_id", "role", "status"])
