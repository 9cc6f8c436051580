"""Every example of docs/operations.md, on PostgreSQL 15 with a real pg_cron."""

import re
import shlex

import pytest
import yaml
from psycopg.conninfo import make_conninfo

from support.components import require_postgres_15
from support.doc_examples import list_examples, run_script
from support.processes import wait_until
from support.queries import execute_query, fetch_scalar
from support.servers import start_temporary_server
from support.tables import create_blob_table

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def page(docs_root):
    return docs_root / "docs/operations.md"


@pytest.fixture(scope="module")
def instance(page):
    settings = {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
    with start_temporary_server(require_postgres_15("pg_cron"), **settings) as instance:
        create_blob_table(instance.url, "trips")
        execute_query(instance.url, find_sql_example(page, "CREATE ROLE"))
        execute_query(instance.url, "GRANT SELECT ON trips TO dashboard")  # the upgrade step, for the released page
        execute_query(instance.url, "CREATE EXTENSION pg_cron; GRANT USAGE ON SCHEMA cron TO nightly")
        yield instance


@pytest.fixture(scope="module")
def nightly_dsn(instance):
    return make_conninfo(instance.url, user="nightly")


def find_sql_example(page, substring):
    [example] = [example for example in list_examples(page, "sql") if substring in example]
    return example


def test_commands_and_queue_examples(page, instance, nightly_dsn, tmp_path):
    for script in list_examples(page, "sh"):
        if "worker" in script:
            execute_query(nightly_dsn, find_sql_example(page, "cut =>"))
        run_script(script, nightly_dsn, tmp_path)
    dashboard_dsn, alert_query = make_conninfo(instance.url, user="dashboard"), find_sql_example(page, "optics.status")
    assert execute_query(dashboard_dsn, "SELECT state FROM optics.run WHERE name = 'nightly'") == [("done",), ("done",)]
    assert fetch_scalar(nightly_dsn, "SELECT count(*) FROM hot_spots_clusters") == 3
    assert execute_query(dashboard_dsn, alert_query) == []
    execute_query(nightly_dsn, "SELECT optics.cancel(optics.submit('trips', 'alarm'))")
    assert execute_query(dashboard_dsn, alert_query) == [("alarm", "failed", "cancelled by nightly")]


def test_scheduler_recipes(page, nightly_dsn):
    [crontab], [units], [manifest] = (list_examples(page, language) for language in ("crontab", "ini", "yaml"))
    [container] = yaml.safe_load(manifest)["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    commands = [*re.findall(r"/bin/(pgoptics .*)", crontab + units), shlex.join(["pgoptics", *container["args"]])]
    assert ["published in hot_spots" in run_script(command, nightly_dsn) for command in commands] == [True] * 3


def test_pg_cron_queues_a_job_for_the_worker(page, instance, nightly_dsn):
    run_script("pgoptics migrate", nightly_dsn)
    execute_query(nightly_dsn, find_sql_example(page, "cron.schedule"))
    execute_query(instance.url, "SELECT cron.alter_job(jobid, schedule := '@reboot') FROM cron.job")  # instead of 02:00
    instance.stop_server()
    instance.start_server()
    [(run_id,)] = wait_until(lambda: execute_query(nightly_dsn, "SELECT id FROM optics.run WHERE state = 'queued'"))
    assert "jobs done: 1" in run_script("pgoptics worker --once", nightly_dsn)
    assert fetch_scalar(nightly_dsn, "SELECT run_id FROM optics.publication WHERE table_name = 'hot_spots'") == run_id
