-- A request for an exclusive lock that waits makes every later reader wait too, so this takes its locks with NOWAIT.
-- Any writer may call it, because it drops only tables that no run can use.
CREATE OR REPLACE FUNCTION optics._drop_obsolete_table(table_name text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '10ms'  -- for the views that depend on the table, which DROP locks too
AS $$
DECLARE
    v_table_name CONSTANT text := table_name;
    v_table record;
    v_dependencies text;
BEGIN
    PERFORM optics._require_writer();
    PERFORM FROM optics._ordering_table AS recorded WHERE recorded.table_name = v_table_name FOR UPDATE NOWAIT;
    SELECT * INTO v_table
    FROM optics._list_obsolete_tables() AS obsolete
    WHERE obsolete.table_name = v_table_name;
    IF NOT FOUND THEN
        RETURN true;
    ELSIF v_table.is_visible THEN
        RETURN false;
    END IF;

    IF v_table.is_attached THEN
        LOCK TABLE ONLY optics._ordering_dedicated NOWAIT;
    END IF;
    IF v_table.owner_id IS NOT NULL THEN  -- the table exists
        EXECUTE format('LOCK TABLE optics.%I NOWAIT', v_table_name);
    END IF;
    BEGIN
        IF v_table.owner_id IS NOT NULL THEN
            EXECUTE format('DROP TABLE optics.%I', v_table_name);
        END IF;
        DELETE FROM optics._ordering_table AS recorded WHERE recorded.table_name = v_table_name;
    EXCEPTION WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS v_dependencies = PG_EXCEPTION_DETAIL;
        IF v_table.is_attached AND NOT v_table.is_detach_pending THEN
            EXECUTE format('ALTER TABLE optics._ordering_dedicated DETACH PARTITION optics.%I', v_table_name);
        END IF;
        RAISE NOTICE 'table optics.% of a dropped run is kept (%)', v_table_name, replace(v_dependencies, E'\n', '; ')
        USING HINT = 'drop the dependent objects, and the next run or prune drops the table';
    END;
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END
$$;

COMMENT ON FUNCTION optics._drop_obsolete_table IS
'Drops an obsolete table, or skips it with a notice if an object depends on it. Returns false if it is still in use.';
