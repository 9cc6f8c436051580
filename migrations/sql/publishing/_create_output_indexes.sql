CREATE OR REPLACE FUNCTION optics._create_output_indexes(run optics.run, label_table regclass, cluster_table regclass)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_has_geometry CONSTANT boolean := optics._has_geometry(run);
BEGIN
    IF label_table IS NOT NULL THEN
        EXECUTE format(
            'ALTER TABLE %s ADD PRIMARY KEY (%s), REPLICA IDENTITY DEFAULT',
            label_table, (SELECT string_agg(quote_ident(output_name), ', ') FROM optics._list_key_columns(run.id))
        );
        IF v_has_geometry THEN
            EXECUTE format('CREATE INDEX ON %s USING gist (geom)', label_table);
        END IF;
        -- The next two serve optics.assign. cluster_id is not indexed: it changes in most rows at every publication,
        -- and an index on it would prevent HOT updates.
        IF v_has_geometry AND optics._is_geographic(run) THEN
            EXECUTE format(
                'CREATE INDEX ON %s USING gist ((%s)) WHERE is_core',
                label_table, optics._build_geography_expression(run, label_table, 'geom')
            );
        END IF;
        IF run.group_column IS NOT NULL THEN
            EXECUTE format('CREATE INDEX ON %s (stable_id) WHERE is_core', label_table);
        END IF;
    END IF;
    IF cluster_table IS NOT NULL THEN
        -- A deferrable constraint is checked at the end of the statement, so cluster_id can be permuted.
        EXECUTE format(
            'ALTER TABLE %s ADD PRIMARY KEY (stable_id), ADD UNIQUE (cluster_id) DEFERRABLE, REPLICA IDENTITY DEFAULT',
            cluster_table
        );
        IF v_has_geometry THEN
            EXECUTE format('CREATE INDEX ON %s USING gist (geom)', cluster_table);
        END IF;
        IF run.group_column IS NOT NULL THEN
            EXECUTE format('CREATE INDEX ON %s (group_value)', cluster_table);
        END IF;
    END IF;
END
$$;

COMMENT ON FUNCTION optics._create_output_indexes IS
'Creates the indexes of new published tables, after they are filled. A NULL table is skipped.';
