-- The transaction that stored a run inserted its groups, and follows the one that created their table's primary key.
-- Restoring a dump renumbers all transactions, and creates primary keys after it has loaded every table, or in the same
-- transaction. Wraparound can make a very old row look new, which is safe.
CREATE OR REPLACE FUNCTION optics._find_run_transaction(run_id bigint)
RETURNS xid
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT run_group.xmin
    FROM optics.run_group
    JOIN pg_constraint AS primary_key ON conrelid = 'optics.run_group'::regclass AND contype = 'p'
    WHERE run_group.run_id = _find_run_transaction.run_id
        AND group_id = 0
        AND age(run_group.xmin) >= 0
        AND age(primary_key.xmin) NOT BETWEEN 0 AND age(run_group.xmin)
$$;

COMMENT ON FUNCTION optics._find_run_transaction IS
'Returns the id of the transaction that stored a run, or NULL if the run has been restored from a dump since.';
