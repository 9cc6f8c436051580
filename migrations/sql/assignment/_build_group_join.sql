-- The names of the type and the collation are resolved through the catalog, so no stored text becomes SQL.
CREATE OR REPLACE FUNCTION optics._build_group_join(run optics.run, cluster_table regclass)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    -- Without its modifier, which would round or truncate a new value.
    v_type CONSTANT text := pg_catalog.format_type(optics._resolve_trusted_type(run.group_type::regtype), -1);
    v_collate_clause CONSTANT text := coalesce(' COLLATE ' || run.group_collation::regcollation::text, '');
BEGIN
    IF v_type IS NULL THEN
        RETURN 'CROSS JOIN LATERAL (SELECT new_row.group_text AS group_value) AS published_group';
    END IF;
    RETURN format(
        $sql$
        CROSS JOIN LATERAL (SELECT new_row.group_text::%1$s AS typed_value) AS new_group
        LEFT JOIN (
            SELECT DISTINCT group_value, group_value::%1$s AS typed_value
            FROM %2$s
        ) AS known_group ON known_group.typed_value = new_group.typed_value
        CROSS JOIN LATERAL (
            SELECT coalesce(known_group.group_value, new_row.group_text) AS group_value
        ) AS published_group
        $sql$,
        v_type || v_collate_clause, cluster_table
    );
END
$$;

COMMENT ON FUNCTION optics._build_group_join IS
'Builds the joins that give published_group.group_value: the published text of the group that new_row.group_text '
'equals by the type and collation of the run''s group column.';
