CREATE OR REPLACE FUNCTION optics._check_row_limit(run_id bigint, row_count bigint, bytes_per_row integer)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_hard_limit CONSTANT bigint := 80000000;  -- with more rows, the arrays exceed PostgreSQL's 1 GB limit per value
    v_setting CONSTANT text := coalesce(nullif(current_setting('optics.max_rows', true), ''), '50000000');
    v_limit bigint;
BEGIN
    IF v_setting !~ '^[0-9]+$' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('optics.max_rows must be an integer of 0 or more, got %L', v_setting),
            HINT = 'set it to a row count such as 50000000';
    END IF;
    v_limit := least(v_setting::numeric, v_hard_limit);
    IF row_count > v_limit THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('run %s needs %s rows in server memory', run_id, row_count)
                || format(', about %s, and the limit is %s', pg_size_pretty(row_count * bytes_per_row), v_limit),
            HINT = 'use a DBSCAN cut, which has no limit'
                || CASE WHEN row_count <= v_hard_limit THEN ', or raise the setting optics.max_rows' ELSE '' END;
    END IF;
END
$$;

COMMENT ON FUNCTION optics._check_row_limit IS
'Raises if row_count exceeds optics.max_rows. That setting bounds PL/pgSQL arrays, to which work_mem does not apply.';
