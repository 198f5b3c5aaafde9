"""Creates a workspace, or brings an older one up to this release."""

from sqlalchemy import Connection, inspect, text

from lastlook.assets import asset_folder
from lastlook.errors import ConflictError
from lastlook.store.backup import back_up_database
from lastlook.store.columns import now
from lastlook.store.space import shrink_database
from lastlook.store.workspace import Workspace


def known_formats() -> list[str]:
    """Read from the migrations' file names, which spares an ordinary start the import of Alembic."""
    versions = asset_folder("migrations") / "versions"
    return sorted(path.name.partition("_")[0] for path in versions.glob("[0-9]*.py"))


def stored_format(workspace: Workspace) -> str | None:
    if not workspace.database.exists():
        return None
    with workspace.read() as session:
        if not inspect(session.connection()).has_table("alembic_version"):
            return None
        stored = session.scalar(text("SELECT version_num FROM alembic_version"))
    if stored not in known_formats():
        raise ConflictError(
            f"The workspace in {workspace.home} has format {stored}, from a newer Lastlook; this one reads "
            f"up to {known_formats()[-1]}. Upgrade Lastlook. The workspace was not changed."
        )
    return stored


def require_current(workspace: Workspace) -> None:
    if stored_format(workspace) != known_formats()[-1]:
        raise ConflictError("This workspace is from an older Lastlook. Run `lastlook serve` to upgrade it.")


def migrate(connection: Connection, to_format: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(asset_folder("migrations")).replace("%", "%%"))
    command.upgrade(config, to_format)


def upgrade(workspace: Workspace) -> None:
    workspace.make_folders()
    stored = stored_format(workspace)
    if stored == known_formats()[-1]:
        return
    if stored:
        # Migrations change only the database, so the stored files need no copy.
        back_up_database(workspace, workspace.home / f"before-upgrade-{stored}-{now():%Y%m%dT%H%M%S}.db")
    else:
        shrink_database(workspace)
    with workspace.write() as session:
        migrate(session.connection())
