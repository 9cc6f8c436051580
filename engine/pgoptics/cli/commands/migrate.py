"""The commands that administer the schema and access to it."""

from typing import Annotated

import typer

from pgoptics.cli.options import AsJson, Dsn
from pgoptics.cli.session import get_session
from pgoptics.errors import InputError

app = typer.Typer()


@app.command("migrate")
def migrate_schema(
    context: typer.Context,
    *,
    print_sql: Annotated[bool, typer.Option("--sql", help="Print the SQL, and change nothing.")] = False,
    full: Annotated[
        bool, typer.Option("--full", help="With --sql: print the whole script, for a database without the schema.")
    ] = False,
    grant_read: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE", help="Let this role read the runs whose source it may read. Repeatable."),
    ] = None,
    grant_write: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE", help="Also let this role make, publish and drop its own runs. Repeatable."),
    ] = None,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Create or upgrade the optics schema."""
    if full and not print_sql:
        raise InputError("--sql is required when --full is set")
    session = get_session(context)
    database, reader_roles, writer_roles = session.open_database(dsn), grant_read or [], grant_write or []
    if print_sql:
        script = database.migration_sql(reader_roles, writer_roles, full=full)
        session.print_result({"sql": script}, script, as_json=as_json)
        return
    version = database.migrate(reader_roles, writer_roles)
    lines = [
        f"the optics schema is at version {version}",
        *(f"{role} can read it" for role in reader_roles),
        *(f"{role} can make its own runs" for role in writer_roles),
    ]
    result = {"version": version, "readers": reader_roles, "writers": writer_roles}
    session.print_result(result, "\n".join(lines), as_json=as_json)


@app.command("share")
def share_runs(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of your runs.")],
    role: Annotated[str, typer.Argument(metavar="ROLE", help="A reader, or a group of readers.")],
    *,
    revoke: Annotated[bool, typer.Option("--revoke", help="End the share.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Let a reader see your runs of a name, though it cannot read their source."""
    session = get_session(context)
    has_changed = session.open_database(dsn).share(name, role, revoke=revoke)
    text = f"{name} is {'not shared' if revoke else 'shared'} with {role}"
    result = {"name": name, "role": role, "shared": not revoke, "changed": has_changed}
    session.print_result(result, text, as_json=as_json)
