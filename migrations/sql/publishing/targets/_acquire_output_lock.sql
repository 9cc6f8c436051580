-- SHARE ROW EXCLUSIVE blocks neither readers nor the checks of foreign keys. It keeps other sessions from changing a row
-- between its comparison and its update, and it moves the wait for their transactions before the expensive work.
CREATE OR REPLACE FUNCTION optics._acquire_output_lock(
    output_name text, lock_key bigint, output_tables regclass[], timeout interval
)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET lock_timeout = 0  -- this clause restores the caller's value on exit
AS $$
DECLARE
    -- Above the default deadlock_timeout, after which autovacuum releases its lock.
    v_notice_delay CONSTANT interval := least(timeout / 2, '1.5 seconds');
    v_conflicting_modes CONSTANT text[] := ARRAY[
        'RowExclusiveLock', 'ShareUpdateExclusiveLock', 'ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock',
        'AccessExclusiveLock'
    ];
    v_table_list CONSTANT text := array_to_string(output_tables, ', ONLY ');
    v_is_last_attempt boolean;
    v_wait interval;
    v_blockers text;
BEGIN
    FOREACH v_is_last_attempt IN ARRAY ARRAY[false, true] LOOP
        v_wait := CASE WHEN v_is_last_attempt THEN timeout - v_notice_delay ELSE v_notice_delay END;
        PERFORM set_config('lock_timeout', ceil(1000 * extract(epoch FROM v_wait))::text, true);
        BEGIN
            PERFORM pg_advisory_xact_lock(lock_key);
            IF v_table_list <> '' THEN
                EXECUTE format('LOCK ONLY %s IN SHARE ROW EXCLUSIVE MODE', v_table_list);
            END IF;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            v_blockers := optics._describe_blockers(lock_key, output_tables, v_conflicting_modes);
        END;
        IF NOT v_is_last_attempt THEN
            RAISE NOTICE 'waiting up to % s to write %, which is locked by %',
                trim_scale(extract(epoch FROM timeout)), output_name, v_blockers;
        END IF;
    END LOOP;
    PERFORM optics._raise_lock_timeout(output_name, timeout, v_blockers);
END
$$;

COMMENT ON FUNCTION optics._acquire_output_lock IS
'Takes the advisory lock lock_key and locks output_tables against other writers. NULLs are skipped. If that has to '
'wait, it names the blockers in a notice, and in an error after timeout.';
