-- The filter is another role's SQL, so it is only tokenized, never parsed. Every doubt gives false.
CREATE OR REPLACE FUNCTION optics._is_self_contained_filter(filter text)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A string, a quoted identifier, a word, or any other character.
    v_token_pattern CONSTANT text := $re$'(?:[^']|'')*'|"(?:[^"]|"")*"|(?:\w|[^[:ascii:]])+|\S$re$;
BEGIN
    -- Escapes, dollar quotes and comments change where a token ends.
    IF filter ~* $re$[\\$]|--|/\*|u&$re$ THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (
        SELECT
        FROM (
            SELECT
                lower(token[1] COLLATE "C") AS lower_token,
                lag(token[1]) OVER tokens AS previous_token,
                lead(token[1]) OVER tokens AS next_token,
                CASE
                    WHEN starts_with(token[1], '"') THEN replace(left(substr(token[1], 2), -1), '""', '"')
                    ELSE lower(token[1] COLLATE "C")
                END::name AS identifier
            FROM regexp_matches(filter, v_token_pattern, 'g') WITH ORDINALITY AS matches (token, ordinal)
            WINDOW tokens AS (ORDER BY ordinal)
        ) AS tokens
        WHERE lower_token IN ('select', 'table')
            -- row.f calls f(row).
            OR (next_token = '(' OR previous_token = '.') AND EXISTS (
                SELECT FROM pg_proc WHERE proname = identifier AND NOT optics._is_role_independent(oid)
            )
            OR (previous_token = ':' OR lower(previous_token) = 'as' OR previous_token = '.') AND EXISTS (
                SELECT
                FROM pg_type AS target_type
                JOIN pg_cast ON casttarget = target_type.oid
                WHERE typname = identifier AND pg_cast.oid >= 16384 AND NOT optics._is_role_independent(castfunc)
            )
    ) AND NOT EXISTS (
        SELECT
        FROM pg_operator
        WHERE oid >= 16384  -- not built in
            AND CASE WHEN strpos(replace(filter, '!=', '<>'), oprname) > 0 THEN
                NOT optics._is_role_independent(oprcode)
                AND NOT EXISTS (
                    SELECT FROM pg_depend
                    WHERE classid = 'pg_operator'::regclass AND objid = pg_operator.oid AND deptype = 'e'
                )
            END
    );
END
$$;

COMMENT ON FUNCTION optics._is_self_contained_filter IS
'Returns whether a run''s filter is known to read no other table.';
