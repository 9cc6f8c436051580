import threading

import pytest

import pgoptics
from pgoptics.db.connection import Server
from pgoptics.db.session_settings import override_settings
from pgoptics.runtime.cancellation import CancellationToken
from support.processes import wait_until
from support.queries import fetch_scalar


@pytest.mark.parametrize("password", ["my@s3cret", "my/s3cret", "123/s3cret", "s3cret%", "s3cret\udce9"])
def test_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(pgoptics.InputError, match="cannot parse the DSN") as error:
        pgoptics.connect(f"postgresql://me:{password}@%2Fno%2Fsuch%2Fdirectory/db")
    assert "s3cret" not in str(error.value)


def test_cancellation_interrupts_the_query_and_raises_the_reason(server_dsn):
    token = CancellationToken()

    def cancel_when_sleeping():
        query = (
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgoptics sleep' AND wait_event = 'PgSleep'"
        )
        wait_until(lambda: fetch_scalar(server_dsn, query))
        token.cancel(TimeoutError("the reason"))

    thread = threading.Thread(target=cancel_when_sleeping)
    thread.start()
    with (
        pytest.raises(TimeoutError, match="the reason"),
        Server.parse_dsn(server_dsn).open_transaction("sleep", token) as connection,
    ):
        connection.execute("SELECT pg_sleep(100)")
    thread.join()


def test_override_settings_restores_the_previous_value(server_dsn):
    with Server.parse_dsn(server_dsn).open_transaction("test") as connection:
        connection.execute("SET LOCAL work_mem = '5MB'")
        with override_settings(connection, {"work_mem": "9MB"}):
            assert fetch_scalar(connection, "SHOW work_mem") == "9MB"
        assert fetch_scalar(connection, "SHOW work_mem") == "5MB"
