-- COPY FREEZE requires a table that was created in the current subtransaction, so this has no EXCEPTION clause.
-- It locks nothing that another attempt needs: the caller can be suspended for any time before it commits.
CREATE OR REPLACE FUNCTION optics._create_staging_table(
    run_id bigint,
    attempt_started_at timestamptz,
    positions int8range  -- NULL for the table of the run's groups
)
RETURNS text
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The random suffix avoids the names of other attempts' tables, and of users' tables.
    v_table_name CONSTANT text := format('ordering_%s_%s', run_id, right(gen_random_uuid()::text, 12));
BEGIN
    PERFORM optics._require_run_owner(run_id);
    PERFORM optics._require_current_attempt(run_id, attempt_started_at);
    IF positions IS NULL THEN
        EXECUTE format('CREATE TABLE optics.%I (LIKE optics.run_group)', v_table_name);
    ELSE
        -- The constraint excludes the rows of other runs, and lets ATTACH PARTITION skip its validation scan.
        EXECUTE optics._render_template(
            $sql$
            CREATE TABLE optics.{{table}} (
                LIKE optics.ordering INCLUDING DEFAULTS INCLUDING STORAGE INCLUDING COMPRESSION,
                CHECK (is_dedicated AND run_id = {{run_id}} AND position >= {{start}} AND position < {{stop}})
            )
            $sql$,
            jsonb_build_object(
                'table', quote_ident(v_table_name),
                'run_id', run_id,
                'start', lower(positions),
                'stop', upper(positions)
            )
        );
        EXECUTE format('ALTER TABLE optics.%I ALTER is_dedicated SET DEFAULT true', v_table_name);
    END IF;
    EXECUTE format('ALTER TABLE optics.%I ALTER run_id SET DEFAULT %s', v_table_name, run_id);
    PERFORM optics._revoke_privileges(format('optics.%I', v_table_name)::regclass);  -- default privileges
    EXECUTE format('GRANT INSERT ON optics.%I TO %I', v_table_name, optics._get_caller());
    INSERT INTO optics._ordering_table (table_name, run_id, attempt_started_at, positions)
    VALUES (v_table_name, run_id, attempt_started_at, positions);
    RETURN v_table_name;
END
$$;

COMMENT ON FUNCTION optics._create_staging_table IS
'Creates and records a table that the caller may COPY into until optics._finish_staging_table, and returns its name.';
