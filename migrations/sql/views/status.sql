CREATE OR REPLACE VIEW optics.status WITH (security_invoker) AS
SELECT
    run_names.name,
    current_run.id AS run_id,
    CASE WHEN current_run.is_orphaned THEN 'died' ELSE current_run.state END AS state,
    CASE
        WHEN current_run.is_orphaned THEN 'the run''s process exited or lost its connection'
        ELSE last_failure.error
    END AS error,
    current_run.attempts,
    current_run.heartbeat_at,
    last_success.id AS last_success_id,
    last_success.finished_at AS last_success_at,
    clock_timestamp() - last_success.snapshot_at AS data_age
FROM (SELECT DISTINCT name FROM optics._run_name) AS run_names
-- In FROM, these functions are evaluated once per name whatever join method the planner chooses.
CROSS JOIN LATERAL optics._find_latest_run(run_names.name) AS latest_run (id)
CROSS JOIN LATERAL optics._list_unsuccessful_runs(run_names.name) AS unsuccessful_runs (ids)
CROSS JOIN LATERAL (
    -- The running run of the name, else its queued run, else the run that ended last.
    SELECT id, state, attempts, heartbeat_at,
        CASE WHEN state = 'running' THEN optics._is_orphaned(run) ELSE false END AS is_orphaned
    FROM optics.run
    WHERE id = ANY (unsuccessful_runs.ids || latest_run.id)
    ORDER BY state = 'running' DESC, state = 'queued' DESC, finished_at DESC, id DESC
    LIMIT 1
) AS current_run
LEFT JOIN LATERAL (
    SELECT id, finished_at, snapshot_at
    FROM optics.run
    WHERE id = latest_run.id
    LIMIT 1  -- prevents a hash join, which would read every run
) AS last_success ON true
LEFT JOIN LATERAL (
    SELECT error
    FROM optics.run
    WHERE id = ANY (unsuccessful_runs.ids)
        AND error IS NOT NULL
        AND coalesce(finished_at, heartbeat_at) > coalesce(last_success.finished_at, '-infinity')
    ORDER BY coalesce(finished_at, heartbeat_at) DESC, id DESC
    LIMIT 1
) AS last_failure ON true;

COMMENT ON VIEW optics.status IS 'One row per run name, for alerting';
COMMENT ON COLUMN optics.status.state IS 'queued, running, done, failed, or died if a running run has no process';
COMMENT ON COLUMN optics.status.error IS 'The last error since the last success; a new attempt does not clear it';
COMMENT ON COLUMN optics.status.data_age IS 'The time since the last success read its source, plus any replica lag';
