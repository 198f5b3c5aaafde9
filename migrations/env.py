"""Runs migrations inside the transaction that `lastlook.store.upgrade` has opened.

Avoid Alembic's batch mode: it drops a table's triggers. Name each version `NNNN_what.py`.
"""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
with context.begin_transaction():
    context.run_migrations()
