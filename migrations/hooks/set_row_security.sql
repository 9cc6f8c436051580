-- Administrators own the tables, so no policy applies to them. Private tables and partitions get no policy, which
-- closes them, and their planner statistics, even to members of pg_read_all_data.
--
-- These statements take exclusive locks, so each is skipped unless it would change something.
DO $$
DECLARE
    -- The subquery is evaluated once per query. The planner estimates that <> is true of nearly all rows, and = of
    -- nearly none, which would give every other role nested loops. Beyond the bitmap's end, the result is NULL.
    v_is_visible CONSTANT text :=
        $sql$nullif(substring((SELECT optics._get_visible_runs()) FROM %I::integer + 1 FOR 1), B'') <> B'0'$sql$;
    v_is_own CONSTANT text := 'owned_by = current_user::text';
    v_has_own_run CONSTANT text := format('EXISTS (SELECT FROM optics.run WHERE id = run_id AND %s)', v_is_own);
    v_relation regclass;
    v_policy record;
BEGIN
    FOR v_relation IN
        SELECT oid
        FROM pg_class
        WHERE relkind IN ('r', 'p')
            AND relname <> 'alembic_version'
            AND NOT relrowsecurity
            AND oid IN (
                SELECT optics._list_installed_relations()
                UNION
                SELECT relid FROM pg_partition_tree('optics.ordering')
            )
        ORDER BY oid
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', v_relation);
    END LOOP;

    FOR v_policy IN
        SELECT format('%I ON optics.%I', policy_name, table_name) AS target, definition
        FROM (
            VALUES
                -- A run enters its source's bitmap only when it ends, because each attempt can have another source.
                ('run', 'select_visible', format(
                    $sql$
                    FOR SELECT USING (%s OR %s OR CASE WHEN state IN ('queued', 'running')
                        THEN optics._can_read_source(current_user, source_dependencies) END)
                    $sql$,
                    v_is_own, format(v_is_visible, 'id')
                )),
                ('run', 'insert_own', format('FOR INSERT WITH CHECK (%s)', v_is_own)),
                ('run', 'update_own', format('FOR UPDATE USING (%s)', v_is_own)),
                ('run_group', 'select_visible', format('FOR SELECT USING (%s)', format(v_is_visible, 'run_id'))),
                ('ordering', 'select_visible', format('FOR SELECT USING (%s)', format(v_is_visible, 'run_id'))),
                ('publication', 'select_visible', format('FOR SELECT USING (%s)', format(v_is_visible, 'run_id'))),
                ('publication', 'insert_own', format('FOR INSERT WITH CHECK (%s)', v_has_own_run)),
                ('publication', 'update_own', format('FOR UPDATE USING (%s)', v_has_own_run)),
                ('run_share', 'select_visible', format(
                    $sql$FOR SELECT USING (%s OR pg_has_role(grantee::oid, 'USAGE'))$sql$, v_is_own
                )),
                ('_run_name', 'select_visible', $sql$
                    FOR SELECT USING (EXISTS (
                        SELECT FROM optics.run WHERE run.name = _run_name.name AND run.owned_by = _run_name.owned_by
                        OFFSET 0
                    ))
                $sql$)
        ) AS policies (table_name, policy_name, definition)
        WHERE NOT EXISTS (
            SELECT FROM pg_policy
            WHERE polrelid = format('optics.%I', table_name)::regclass
                AND polname = policy_name
                AND obj_description(oid, 'pg_policy') = '@sql_digest@'
        )
    LOOP
        EXECUTE format('DROP POLICY IF EXISTS %s', v_policy.target);
        EXECUTE format('CREATE POLICY %s %s', v_policy.target, v_policy.definition);
        EXECUTE format('COMMENT ON POLICY %s IS %L', v_policy.target, '@sql_digest@');
    END LOOP;
END
$$;
