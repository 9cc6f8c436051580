"""The commands that extract clusters from a run."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from pgoptics.cli.import_blocker import block_unused_libraries
from pgoptics.cli.options import AsJson, Dsn, RunArgument, add_option_flags
from pgoptics.cli.output import format_label_counts, format_percentage, format_table
from pgoptics.cli.session import get_session
from pgoptics.model.choice import Choice
from pgoptics.model.units import format_count
lazy from pgoptics.model.results import TreeNode

app = typer.Typer()


@app.command("extract")
@add_option_flags(Choice)
def extract_clusters(
    context: typer.Context,
    run: RunArgument,
    *,
    into: Annotated[str | None, typer.Option(metavar="T", help="Publish the tables T and T_clusters.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write one row per point to a .csv, .parquet, .gpkg or .geojson file."),
    ] = None,
    clusters: Annotated[
        Path | None, typer.Option(help="Write one row per cluster, with its outline, to a file.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite those files.")] = False,
    keep_formulas: Annotated[
        bool, typer.Option("--no-escape-formulas", help="Write CSV text unchanged, even if it looks like a formula.")
    ] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **choice_keywords: Any,
) -> None:
    """Extract clusters from a run: count them, publish them as tables, or write them to files."""
    block_unused_libraries()
    session, choice = get_session(context), Choice(**choice_keywords)
    finished_run = session.open_database(dsn).get_run(run)
    result = finished_run.extract(
        choice, into=into, labels=output, clusters=clusters, replace=replace, escape_formulas=not keep_formulas
    )
    destinations = [f"wrote {path}" for path in (output, clusters) if path]
    if into is not None:
        destinations.insert(0, f"published {result['labels_table']} and {result['clusters_table']}")
    lines = destinations or [f"keep them with --into TABLE or -o FILE, or in SQL: SELECT * FROM {result['sql']}"]
    session.print_result(result, "\n".join([format_label_counts(finished_run.id, result), *lines]), as_json=as_json)


@app.command("suggest")
def suggest_choices(context: typer.Context, run: RunArgument, *, dsn: Dsn = None, as_json: AsJson = False) -> None:
    """Show the clusters and noise that a few typical choices give."""
    session = get_session(context)
    suggestions = session.open_database(dsn).get_run(run).suggest()
    rows = [
        {
            "clusters": f"{suggestion['n_clusters']:,}",
            "noise": format_percentage(suggestion["n_noise"], suggestion["n_points"]),
            "largest": format_percentage(suggestion["n_largest"], suggestion["n_points"]),
            "command": suggestion["command"],
        }
        for suggestion in suggestions
    ]
    session.print_result(suggestions, format_table(rows), as_json=as_json)


@app.command("tree")
@add_option_flags(Choice)
def show_tree(
    context: typer.Context,
    run: RunArgument,
    *,
    # Hidden but accepted, so that a cut gets the explanation that it has no tree.
    cut: Annotated[str | None, typer.Option(hidden=True)] = None,
    max_depth: Annotated[int, typer.Option(min=0, help="The number of levels to show below the top.")] = 3,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **choice_keywords: Any,
) -> None:
    """Show how a run's clusters nest. An asterisk marks those that `extract` returns."""
    session, choice = get_session(context), Choice(cut=cut, **choice_keywords)
    finished_run = session.open_database(dsn).get_run(run)
    visible_nodes: list[TreeNode] = []
    hidden_counts: Counter[int] = Counter()
    for node in finished_run.tree(choice):
        if node["depth"] <= max_depth:
            visible_nodes.append(node)
        else:
            hidden_counts[visible_nodes[-1]["cluster_id"]] += 1
    lines = [_format_node(node, hidden_counts[node["cluster_id"]], finished_run.record.unit) for node in visible_nodes]
    if hidden_counts:
        lines.append("a larger --max-depth shows more")
    result = [{**node, "n_hidden": hidden_counts[node["cluster_id"]]} for node in visible_nodes]
    session.print_result(result, "\n".join(lines) or "(no clusters)", as_json=as_json)


@app.command("assign")
def assign_rows(
    context: typer.Context,
    published: Annotated[str, typer.Argument(metavar="T", help="A table that clusters were published into.")],
    new_table: Annotated[str, typer.Argument(metavar="NEW_TABLE", help="The table or view whose rows to label.")],
    *,
    into: Annotated[str | None, typer.Option(help="The table to create. Default: NEW_TABLE_assigned.")] = None,
    geom: Annotated[str | None, typer.Option(help="NEW_TABLE's geometry column, if it has several.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite that table.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Label new rows by the clusters published in T, without a new run."""
    session = get_session(context)
    result = session.open_database(dsn).assign(published, new_table, into=into, replace=replace, geom=geom)
    text = (
        f"{format_count(result['n_assigned'], 'row')} in clusters, {result['n_noise']:,} noise: see {result['table']}"
    )
    session.print_result(result, text, as_json=as_json)


def _format_node(node: TreeNode, hidden_count: int, unit: str | None) -> str:
    marker = "*" if node.get("selected", node["is_leaf"]) else ""
    properties = [f"size {node['size']:,}"]
    if "first_position" in node:
        properties.append(f"positions {node['first_position']} to {node['last_position']}")
    else:
        event = "dissolves" if node["is_leaf"] else "splits"
        properties.append(f"{event} at {node['death_level']:g} {unit or ''}".rstrip())
    if node["depth"] == 0 and "group_value" in node:
        properties.append(f"group {node['group_value']!r}")
    if hidden_count:
        properties.append(f"{hidden_count:,} more inside")
    return f"{'  ' * node['depth']}{node['cluster_id']}{marker}: {', '.join(properties)}"
