"""Health checks of scheduled jobs."""

from datetime import timedelta

from pgoptics.db.connection import Connection
from pgoptics.model.results import Health
from pgoptics.model.run_record import RunState
from pgoptics.store.migration import has_schema
from pgoptics.store.runs import JobStatus, fetch_job_status


def check_health(connection: Connection, name: str, max_age_seconds: float | None) -> Health:
    """Report whether the job `name` failed, died, is empty, is stale or never ran. This creates no schema."""
    status = fetch_job_status(connection, name) if has_schema(connection) else None
    if status is None:
        return Health(name, "it never ran")
    return Health(
        name,
        _describe_problem(status, max_age_seconds),
        state=status.state,
        last_success_id=status.last_success_id,
        age_seconds=status.age_seconds,
    )


def _describe_problem(status: JobStatus, max_age_seconds: float | None) -> str | None:
    if status.state == RunState.DIED:
        return f"it died: {status.error}"
    if status.error is not None:
        return f"it failed: {status.error}"
    if status.last_success_id is None:
        return f"it has never finished, and is {status.state}"
    if status.is_unexpectedly_empty:
        return f"it is empty: run {status.last_success_id} has no points, and its minimum row count was not set to 0"
    if max_age_seconds is not None and status.age_seconds is not None and status.age_seconds > max_age_seconds:
        return f"it is stale: its data is {timedelta(seconds=round(status.age_seconds))} old"
    return None
