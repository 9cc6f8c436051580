-- A row version whose xmin precedes the transaction that stored the run has not been written since.
--
-- A view's rows have no xmin. They are unchanged if its definition and every row beneath it are.
CREATE OR REPLACE FUNCTION optics._build_version_condition(run optics.run, source_table regclass)
RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_reference_xid CONSTANT xid := optics._find_run_transaction(run.id);
    v_dependencies record;
    v_is_old_row text;
BEGIN
    IF v_reference_xid IS NULL THEN
        RETURN 'NULL::boolean';
    END IF;
    v_is_old_row := format('pg_catalog.age(xmin) >= pg_catalog.age(%L::xid)', v_reference_xid);

    WITH RECURSIVE relations (oid, is_child) AS (
        SELECT source_table::oid, false
        UNION
        SELECT dependencies.*
        FROM relations,
        LATERAL (
            SELECT inhrelid, true
            FROM pg_inherits
            WHERE inhparent = relations.oid
            UNION ALL
            SELECT refobjid, false
            FROM pg_rewrite AS rule
            JOIN pg_class AS view ON view.oid = ev_class AND relkind = 'v'
            JOIN pg_depend ON (classid, objid, refclassid) = ('pg_rewrite'::regclass, rule.oid, 'pg_class'::regclass)
            WHERE ev_class = relations.oid AND rulename = '_RETURN'
        ) AS dependencies
    )
    SELECT
        bool_or(relkind = 'v') AS has_views,
        bool_and(age(rule.xmin) >= age(v_reference_xid)) IS NOT FALSE AS has_old_definitions,
        bool_and(
            CASE
                -- A function that is not immutable can change its result while no row changes. pg_depend omits built-in
                -- functions, so the calls are read from the query tree. CURRENT_DATE is an SQLVALUEFUNCTION node.
                WHEN relkind = 'v' THEN ev_action::text !~ '[{](SQLVALUEFUNCTION|TABLESAMPLECLAUSE) ' AND NOT EXISTS (
                    SELECT
                    FROM regexp_matches(ev_action::text, ':(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') AS ids
                    JOIN pg_proc AS routine ON routine.oid = ids[1]::oid
                    -- These are STABLE only because the text of some types depends on settings, and keys use them.
                    WHERE provolatile <> 'i' AND NOT (
                        pronamespace = 'pg_catalog'::regnamespace
                        AND proname IN ('anytextcat', 'textanycat', 'concat', 'concat_ws', 'format')
                    )
                )
                WHEN relkind NOT IN ('r', 'p', 'm') THEN false
                WHEN is_child THEN true  -- it is read through its parent
                ELSE has_table_privilege(class.oid, 'SELECT')
                    AND has_schema_privilege(relnamespace, 'USAGE')
                    AND (class.oid = source_table OR NOT row_security_active(class.oid))
            END
        ) AS has_readable_versions,
        string_agg(format('NOT EXISTS (SELECT FROM %s WHERE NOT %s)', class.oid::regclass, v_is_old_row), ' AND ')
            FILTER (WHERE relkind <> 'v' AND NOT is_child) AS has_only_old_rows
    INTO v_dependencies
    FROM relations
    JOIN pg_class AS class USING (oid)
    LEFT JOIN pg_rewrite AS rule ON ev_class = class.oid AND relkind = 'v' AND rulename = '_RETURN';

    RETURN CASE
        WHEN NOT v_dependencies.has_readable_versions THEN 'NULL::boolean'
        WHEN NOT v_dependencies.has_old_definitions THEN 'false'
        WHEN v_dependencies.has_views THEN coalesce(v_dependencies.has_only_old_rows, 'true')
        ELSE v_is_old_row
    END;
END
$$;

COMMENT ON FUNCTION optics._build_version_condition IS
'Builds the condition that a row of source_table was last written before the run ended. '
'It is NULL if the caller cannot read the row versions, if there are none, as in a foreign table, or after '
'a restore.';
