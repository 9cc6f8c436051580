-- Figure 19 of Ankerst et al. (1999), with scikit-learn's corrections to Definitions 9 and 11, and the predecessor
-- correction of Schubert and Gertz (2018). A cluster extends from a steep down area to a steep up area.
--
-- The variant 'sklearn' returns exactly the intervals of cluster_optics_xi. The variant 'default' differs only in
-- criterion 4c. Weights are an extension: see optics._expand_weighted_ordering. Groups need no special case, because
-- each starts with an infinite reachability, which no cluster spans.
--
-- The arrays have one element per entry of the reachability plot, from 1. Without weights, entry i is position i - 1,
-- and v_positions and v_expanded_indexes are NULL, so each coalesce over them falls back to the entry's index.
-- A subscript that is out of range gives NULL, which ends a WHILE loop.
-- The loops run once per entry, so they call only an inlinable function: a PL/pgSQL call would dominate their cost.
CREATE OR REPLACE FUNCTION optics._find_xi_intervals(
    run_id bigint, xi double precision, min_cluster_size bigint, variant text
)
RETURNS TABLE (first_position bigint, last_position bigint, size bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET work_mem = '32MB'
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
    v_xi_complement CONSTANT double precision := 1 - xi;
    v_group_starts double precision[];
    v_min_sizes bigint[];
    v_group integer := 1;

    v_reachability double precision[];
    v_predecessors integer[];  -- positions, or -1 for none
    v_positions integer[];
    v_expanded_indexes bigint[];
    v_entry_count integer;

    -- The stack of steep down areas that can still start a cluster. The reachability at their starts decreases
    -- towards the top. The paper keeps each area's "maximum in between" (section 4.3.2) up to the current index, and
    -- so updates every area at every step. Here it extends only to the next area on the stack.
    v_down_count integer := 0;
    v_down_starts integer[];
    v_down_ends integer[];
    v_down_max_between double precision[];

    v_next_index integer := 1;  -- the first entry after the last steep point found
    v_max_between double precision := 0;  -- the maximum reachability since the last steep area
    v_slope integer;  -- the current area's value of optics._classify_slope
    v_slope_product integer;  -- v_slope times an entry's slope: 4 if that is steep too, negative if it is opposite
    v_area_start integer;
    v_area_end integer;
    v_non_steep_count bigint;

    -- The candidate cluster. Its indexes are inclusive.
    v_start_index integer;
    v_end_index integer;
    v_left_boundary double precision;  -- the reachability at the start of the steep down area
    v_right_boundary double precision;  -- the reachability after the end of the steep up area
    v_max_inside double precision;  -- the maximum reachability between the two areas
BEGIN
    IF (v_xi_complement > 0 AND v_xi_complement < 1) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('xi must be between 0 and 1, such as 0.05, got %s', coalesce(xi::text, 'NULL')),
            HINT = 'it is the minimum relative slope of a steep area';
    ELSIF (variant IN ('default', 'sklearn')) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('variant must be ''default'' or ''sklearn'', got %L', variant),
            HINT = '''sklearn'' reproduces scikit-learn''s intervals';
    END IF;
    PERFORM optics._check_row_limit(v_run.id, v_run.n_points, bytes_per_row => 50);
    SELECT group_starts, min_sizes
    INTO v_group_starts, v_min_sizes
    FROM optics._get_min_cluster_sizes(v_run.id, min_cluster_size);

    IF v_run.weight_column IS NULL THEN
        SELECT array_agg(entries.reachability), array_agg(coalesce(entries.predecessor, -1)::integer)
        INTO v_reachability, v_predecessors
        FROM (
            SELECT ordering.reachability, ordering.predecessor
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
            ORDER BY ordering.position
        ) AS entries;
    ELSE
        PERFORM optics._check_row_limit(v_run.id, sum(least(ordering.weight, 3))::bigint, bytes_per_row => 90)
        FROM optics.ordering
        WHERE ordering.run_id = v_run.id;

        SELECT array_agg(entries.reachability), array_agg(coalesce(entries.predecessor, -1)::integer),
            array_agg(entries.position::integer), array_agg(entries.expanded_index)
        INTO v_reachability, v_predecessors, v_positions, v_expanded_indexes
        FROM (
            SELECT *
            FROM optics._expand_weighted_ordering(v_run.id)
            ORDER BY expanded_index
        ) AS entries;
    END IF;
    v_entry_count := coalesce(cardinality(v_reachability), 0);
    v_reachability[v_entry_count + 1] := 'Infinity';  -- as in scikit-learn, so that the last valley has a steep up area

    LOOP
        -- Find the next steep point (Definition 9).
        v_slope := 0;
        FOR v_index IN v_next_index..v_entry_count LOOP
            -- Equal neighbours are frequent, and this is the cheapest test.
            CONTINUE WHEN v_reachability[v_index] = v_reachability[v_index + 1];
            v_max_between := greatest(v_max_between, v_reachability[v_index]);
            v_slope := optics._classify_slope(v_reachability[v_index], v_reachability[v_index + 1], v_xi_complement);
            CONTINUE WHEN v_slope BETWEEN -1 AND 1;
            v_next_index := v_index + 1;
            EXIT;
        END LOOP;
        EXIT WHEN abs(v_slope) < 2;

        -- Extend it to a steep area (Definition 10). The area ends at its last steep point before an opposite slope,
        -- or before more than min_pts consecutive points that are not steep.
        v_area_start := v_next_index - 1;
        v_non_steep_count := 0;
        FOR v_index IN v_next_index..v_entry_count LOOP
            v_slope_product := v_slope
                * optics._classify_slope(v_reachability[v_index], v_reachability[v_index + 1], v_xi_complement);
            EXIT WHEN v_slope_product < 0;
            IF v_slope_product = 4 THEN
                v_next_index := v_index + 1;
                v_non_steep_count := 0;
            ELSE
                v_non_steep_count := v_non_steep_count
                    + coalesce(v_expanded_indexes[v_index + 1] - v_expanded_indexes[v_index], 1);
                EXIT WHEN v_non_steep_count > v_run.min_pts;
            END IF;
        END LOOP;

        -- Discard the steep down areas that do not start significantly above v_max_between (condition sc1*).
        WHILE v_down_count > 0 AND (
            v_max_between = 'Infinity' OR v_max_between > v_reachability[v_down_starts[v_down_count]] * v_xi_complement
        ) LOOP
            v_down_count := v_down_count - 1;
        END LOOP;
        IF v_down_count > 0 AND v_max_between > v_down_max_between[v_down_count] THEN
            v_down_max_between[v_down_count] := v_max_between;
        END IF;
        v_max_between := 0;

        IF v_slope < 0 THEN
            v_down_count := v_down_count + 1;
            v_down_starts[v_down_count] := v_area_start;
            v_down_ends[v_down_count] := v_next_index - 1;
            v_down_max_between[v_down_count] := 0;
            CONTINUE;
        END IF;

        -- This is a steep up area. Pair it with each steep down area, innermost first (Definition 11).
        v_area_end := v_next_index - 1;
        v_right_boundary := v_reachability[v_next_index];
        WHILE v_group_starts[v_group + 1] <= coalesce(v_positions[v_area_end], v_area_end - 1) LOOP
            v_group := v_group + 1;
        END LOOP;
        v_max_inside := 0;
        FOR v_down IN REVERSE v_down_count..1 LOOP
            -- Condition sc2*. v_max_inside never decreases, so every outer area would fail it too.
            v_max_inside := greatest(v_max_inside, v_down_max_between[v_down]);
            EXIT WHEN v_right_boundary * v_xi_complement < v_max_inside;

            -- The later steps only shrink the candidate, so one that is already too small is skipped.
            v_start_index := v_down_starts[v_down];
            v_end_index := v_area_end;
            CONTINUE WHEN coalesce(
                v_expanded_indexes[v_end_index] - v_expanded_indexes[v_start_index], v_end_index - v_start_index
            ) + 1 < v_min_sizes[v_group];

            -- Criterion 4: trim the steep area with the higher boundary to the reachability of the other boundary.
            v_left_boundary := v_reachability[v_start_index];
            IF v_left_boundary * v_xi_complement >= v_right_boundary THEN
                WHILE v_start_index < v_down_ends[v_down] AND v_reachability[v_start_index + 1] > v_right_boundary LOOP
                    v_start_index := v_start_index + 1;
                END LOOP;
            ELSIF v_right_boundary * v_xi_complement >= v_left_boundary THEN
                -- Criterion 4c. scikit-learn tests the preceding entry, so it keeps one point whose reachability is
                -- above v_left_boundary, often an outlier. The default variant tests the last entry itself.
                WHILE v_end_index > v_area_start AND (
                    CASE variant
                        WHEN 'sklearn' THEN v_reachability[v_end_index - 1]
                        ELSE v_reachability[v_end_index] * v_xi_complement
                    END
                ) > v_left_boundary LOOP
                    v_end_index := v_end_index - 1;
                END LOOP;
            END IF;

            -- Predecessor correction (Algorithm 2 of Schubert and Gertz): remove trailing points that were reached
            -- from outside the cluster. Predecessors are positions, so one comparison replaces scikit-learn's search.
            WHILE v_end_index >= v_area_start
                AND v_reachability[v_start_index] <= v_reachability[v_end_index]
                AND v_predecessors[v_end_index] < coalesce(v_positions[v_start_index - 1] + 1, v_start_index - 1)
            LOOP
                v_end_index := v_end_index - 1;
            END LOOP;

            -- Criteria 2 and 3a: the cluster ends within the steep up area, and is large enough.
            CONTINUE WHEN v_end_index < v_area_start OR coalesce(
                v_expanded_indexes[v_end_index] - v_expanded_indexes[v_start_index], v_end_index - v_start_index
            ) + 1 < v_min_sizes[v_group];

            -- A weighted row is never split: it belongs to the clusters that contain its first entry.
            WHILE v_positions[v_start_index] = v_positions[v_start_index - 1] LOOP
                v_start_index := v_start_index + 1;
            END LOOP;
            WHILE v_positions[v_end_index] = v_positions[v_end_index + 1] LOOP
                v_end_index := v_end_index + 1;
            END LOOP;

            first_position := coalesce(v_positions[v_start_index], v_start_index - 1);
            last_position := coalesce(v_positions[v_end_index], v_end_index - 1);
            size := coalesce(
                v_expanded_indexes[v_end_index] - v_expanded_indexes[v_start_index], v_end_index - v_start_index
            ) + 1;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END
$$;

COMMENT ON FUNCTION optics._find_xi_intervals IS
'Returns the position ranges of the xi clusters, possibly with duplicates. Any two are nested or disjoint.';
