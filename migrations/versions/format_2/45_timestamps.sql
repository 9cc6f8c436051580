-- Clients decode only the years 1 to 9999, so one role's row could otherwise fail every other role's queries.
-- The margin of a day covers all time zones.
DO $$
DECLARE
    v_minimum CONSTANT text := '0001-01-02 00:00+00';
    v_maximum CONSTANT text := '9999-12-31 00:00+00';
    v_column record;
BEGIN
    FOR v_column IN
        SELECT
            attrelid::regclass AS table_id,
            attname AS name,
            format('%I BETWEEN %L AND %L', attname, v_minimum, v_maximum) AS condition,
            format('%1$I = least(greatest(%1$I, %2$L), %3$L)', attname, v_minimum, v_maximum) AS clamp_assignment
        FROM pg_attribute
        WHERE attrelid IN ('optics.run'::regclass, 'optics.publication'::regclass)
            AND atttypid = 'timestamptz'::regtype
        ORDER BY attrelid, attnum
    LOOP
        EXECUTE format(
            'UPDATE %s SET %s WHERE NOT %s', v_column.table_id, v_column.clamp_assignment, v_column.condition
        );
        EXECUTE format(
            'ALTER TABLE %s ADD CONSTRAINT %I CHECK (%s)',
            v_column.table_id, v_column.name || '_in_range', v_column.condition
        );
    END LOOP;
END
$$;
