-- Every dedicated table adds planning time and locks to each query whose run id is not a constant. The limit grows with
-- the logarithm of the run's size, so that many medium runs cannot take the tables from which a huge one gains most.
-- Below 2,000 rows, inserting into the shared table costs about as much as indexing and attaching one.
CREATE OR REPLACE FUNCTION optics._get_dedicated_table_limit(row_count bigint)
RETURNS integer
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN row_count < 2000 THEN 0 ELSE floor(16 * (log(row_count::double precision) - 3)) END;

COMMENT ON FUNCTION optics._get_dedicated_table_limit IS
'Returns how many dedicated tables may exist once an ordering of row_count rows has attached its own.';
