-- Stable ids are matched through the previous labels. Without those, the merge would delete every row of the cluster
-- table, and with it the values of users' columns and the rows that reference it ON DELETE CASCADE.
CREATE OR REPLACE FUNCTION optics._check_label_table(target text, label_table regclass, cluster_table regclass)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms'
AS $$
DECLARE
    v_lacks_labels boolean;
BEGIN
    IF cluster_table IS NULL THEN
        RETURN;
    END IF;
    EXECUTE format('SELECT EXISTS (SELECT FROM ONLY %s)', cluster_table) || CASE
        WHEN label_table IS NULL THEN ''
        ELSE format(' AND NOT EXISTS (SELECT FROM ONLY %s)', label_table)
    END
    INTO v_lacks_labels;
    IF v_lacks_labels THEN
        RAISE no_data_found USING
            MESSAGE = format(
                'label table %L is %s, so the clusters in %s would lose their stable ids',
                target, CASE WHEN label_table IS NULL THEN 'missing' ELSE 'empty' END, cluster_table
            ),
            HINT = 'restore the label table, or drop both published tables';
    END IF;
EXCEPTION WHEN lock_not_available THEN
    RETURN;  -- only in the check before ordering: optics.publish repeats it once it has locked both tables
END
$$;

COMMENT ON FUNCTION optics._check_label_table IS
'Raises an error if cluster_table has rows while label_table is NULL or empty.';
