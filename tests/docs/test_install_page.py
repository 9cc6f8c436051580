from pathlib import Path

import pytest
import yaml

from support.doc_examples import list_examples
from support.processes import run_shell


@pytest.mark.database
def test_embedded_server_example(docs_root, create_embedded_home):
    [example] = list_examples(docs_root / "docs/install.md", "sh")
    process = run_shell(example, PGOPTICS_HOME=str(create_embedded_home()))
    assert process.returncode == 0, process.stderr
    assert "USE_GEOS=1" in process.stdout
    assert process.stdout.endswith("the embedded server has stopped\n")


def test_compose_file_binds_loopback_and_has_no_default_password():
    services = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", ()))
    assert services["db"]["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert services["worker"]["depends_on"]["db"]["condition"] == "service_healthy"
