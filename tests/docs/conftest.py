import pytest

import pgoptics
from support.doc_examples import PROJECT_ROOT
from support.released import extract_released_tree
from support.servers import create_temporary_database


@pytest.fixture(scope="module", params=["current", "released"])
def docs_root(request):
    """The root of the current docs, and of the released docs, whose examples must keep working."""
    return PROJECT_ROOT if request.param == "current" else extract_released_tree()


@pytest.fixture(scope="module")
def dsn(server_dsn, docs_root):
    """A database for each version of the docs, because both create the same tables."""
    with create_temporary_database(server_dsn) as module_dsn:
        pgoptics.connect(module_dsn).migrate()
        yield module_dsn
