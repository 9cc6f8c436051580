"""The reference pages are complete, and their links resolve."""

import re

import typer.main

from pgoptics import Database, Run
from pgoptics.cli.main import app
from support.doc_examples import PROJECT_ROOT


def read_page(page):
    return (PROJECT_ROOT / page).read_text(encoding="utf-8")


def test_cli_page_names_every_command_and_run_option():
    commands = typer.main.get_command(app).commands
    flags = {flag for parameter in commands["run"].params for flag in parameter.opts if flag.startswith("--")}
    assert [name for name in [*commands, *flags] if f"`{name}" not in read_page("docs/cli.md")] == []


def test_python_page_names_every_public_member():
    members = {name for api_class in (Database, Run) for name in vars(api_class) if not name.startswith("_")}
    assert [name for name in members if f"`{name}" not in read_page("docs/python.md")] == []


def test_relative_links_resolve():
    for page in [PROJECT_ROOT / "README.md", PROJECT_ROOT / "CHANGELOG.md", *(PROJECT_ROOT / "docs").rglob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)$", read_page(target), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], page
