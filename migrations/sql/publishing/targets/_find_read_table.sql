-- Names are looked up in the catalog directly, because to_regclass fails on a schema that the caller may not use.
CREATE OR REPLACE FUNCTION optics._find_read_table(relation_names text[], candidate_tables regclass[])
RETURNS regclass
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE read_objects (catalog_id, object_id) AS (
        SELECT 'pg_class'::regclass::oid, class.oid
        FROM unnest(relation_names) AS relation_name
        CROSS JOIN parse_ident(relation_name) AS name_parts
        JOIN pg_namespace AS namespace ON nspname = name_parts[1]::name
        JOIN pg_class AS class ON relnamespace = namespace.oid AND relname = name_parts[2]::name
        UNION
        SELECT dependencies.*
        FROM read_objects, LATERAL (
            -- What the query of a view or a materialized view refers to.
            SELECT refclassid, refobjid
            FROM pg_rewrite AS rewrite_rule
            JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rewrite_rule.oid
            WHERE catalog_id = 'pg_class'::regclass AND ev_class = object_id AND ev_type = '1'
            UNION ALL
            -- What the body of a function refers to, if it is BEGIN ATOMIC or RETURN.
            SELECT refclassid, refobjid
            FROM pg_depend
            WHERE catalog_id = 'pg_proc'::regclass AND classid = catalog_id AND objid = object_id
            UNION ALL
            SELECT catalog_id, inhrelid
            FROM pg_inherits
            WHERE catalog_id = 'pg_class'::regclass AND inhparent = object_id
        ) AS dependencies
    ),
    -- The rows of an inheritance child are also rows of its parent.
    candidate_trees (candidate_table, table_id) AS (
        SELECT candidate_table, candidate_table::oid
        FROM unnest(candidate_tables) AS candidate_table
        UNION
        SELECT candidate_table, inhrelid
        FROM candidate_trees
        JOIN pg_inherits ON inhparent = table_id
    )
    SELECT candidate_table
    FROM candidate_trees
    JOIN read_objects ON catalog_id = 'pg_class'::regclass AND object_id = table_id
    ORDER BY array_position(candidate_tables, candidate_table)
    LIMIT 1
$$;

COMMENT ON FUNCTION optics._find_read_table IS
'Returns the first of candidate_tables whose rows one of the schema-qualified relation_names reads, directly or through '
'views, functions, partitions and inheritance. Returns NULL if there is none.';
