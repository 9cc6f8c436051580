-- Definition 9 (xi-steep points) of Ankerst et al. (1999), with scikit-learn's correction of the inequality for steep
-- downward points. It compares ratios, not products, so that rounding matches scikit-learn's. The order of the branches
-- excludes Infinity / Infinity, which is NaN, and division by zero, which raises.
-- There is no SET clause, so PL/pgSQL inlines the function into the loops that call it.
CREATE OR REPLACE FUNCTION optics._classify_slope(
    reachability double precision,
    next_reachability double precision,
    xi_complement double precision  -- 1 - xi
)
RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE
        WHEN reachability = next_reachability THEN 0
        WHEN reachability < next_reachability THEN
            CASE WHEN reachability / next_reachability <= xi_complement THEN 2 ELSE 1 END
        WHEN next_reachability = 0 THEN -2
        WHEN reachability / next_reachability >= 1 / xi_complement THEN -2
        ELSE -1
    END
$$;

COMMENT ON FUNCTION optics._classify_slope IS
'Classifies consecutive reachability values: 2 steep upward, 1 upward, 0 flat, -1 downward, -2 steep downward.';
