-- A view reads its tables as its owner, while current_user is still the caller. A SECURITY DEFINER function would not
-- know the caller. The aggregate keeps the caller's conditions away from the rows of other roles.
CREATE OR REPLACE VIEW optics._visible_runs AS
SELECT bit_or("bit"(run_bits, max_length, true))::bit varying AS run_bits
FROM (
    SELECT run_bits, max(length(run_bits)) OVER () AS max_length
    FROM (
        SELECT run_bits
        FROM optics._run_set
        WHERE owned_by = current_user::text OR optics._can_read_source(current_user, source_dependencies)
        UNION ALL
        SELECT (SELECT run_bits FROM optics._run_name WHERE (name, owned_by) = (run_share.name, run_share.owned_by))
        FROM optics.run_share
        WHERE pg_has_role(grantee::oid, 'USAGE')
    ) AS run_sets
) AS measured_sets;

COMMENT ON VIEW optics._visible_runs IS
'The bitmap of the runs that the current role made or was given, and of the ended runs whose source it may read';
