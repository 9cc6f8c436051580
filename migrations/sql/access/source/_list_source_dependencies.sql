-- Views are inspected through the text of their rules, because pg_depend omits built-in functions and current_user.
CREATE OR REPLACE FUNCTION optics._list_source_dependencies(source_oid oid)
RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    RETURN (
        WITH RECURSIVE dependencies (relation_oid, view_oid) AS (
            SELECT source_oid, NULL::oid
            UNION
            SELECT reference[1]::oid, relation_oid
            FROM dependencies
            CROSS JOIN LATERAL regexp_matches(optics._get_view_rule(relation_oid), ':relid (\d+)', 'g') AS reference
            WHERE reference[1]::oid NOT IN (0, relation_oid)
        ),
        scanned_relations (relation_oid) AS (
            SELECT relation_oid
            FROM dependencies
            UNION
            SELECT inhrelid
            FROM scanned_relations
            JOIN pg_inherits ON inhparent = relation_oid
        )
        SELECT jsonb_agg(
            jsonb_build_object(
                'relation_oid', relation_oid,
                'view_oid', view_oid,
                'fingerprint', optics._get_relation_fingerprint(relation_oid)
            )
            ORDER BY view_oid NULLS FIRST, relation_oid
        )
        FROM dependencies
        WHERE NOT EXISTS (
            SELECT
            FROM scanned_relations AS scanned
            CROSS JOIN LATERAL optics._get_view_rule(scanned.relation_oid) AS view_rule
            -- The rows of a foreign table depend on the user mapping.
            WHERE (SELECT relkind FROM pg_class WHERE oid = scanned.relation_oid) = 'f'
                OR view_rule ~ 'SQLVALUEFUNCTION :op \d+ :type 19 '  -- of type name, as current_user is
                OR EXISTS (
                    SELECT
                    FROM regexp_matches(view_rule, ':(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)', 'g') AS call
                    WHERE optics._is_role_independent(call[1]::oid) IS NOT TRUE
                )
        )
    );
END
$$;

COMMENT ON FUNCTION optics._list_source_dependencies IS
'Returns a source and then each relation that it reads through a view, or NULL if its rows can depend on the role.';
