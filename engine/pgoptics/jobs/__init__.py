"""The lifecycle of a run (lease, heartbeat, publication, failure), the queue worker and health checks."""
