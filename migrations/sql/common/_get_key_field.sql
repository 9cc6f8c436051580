-- STABLE like array_to_string: a function declared IMMUTABLE with a STABLE body is not inlined.
CREATE OR REPLACE FUNCTION optics._get_key_field(point_key text, field_number integer, field_count integer)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT CASE
        -- Fast path: if no field contains a comma, a quote or a backslash, split_part is many times faster.
        WHEN strpos(point_key, '""') + strpos(point_key, chr(92)) = 0
            AND octet_length(point_key) - octet_length(replace(point_key, ',', '')) = field_count - 1
        THEN btrim(split_part(substr(left(point_key, -1), 2), ',', field_number), '"')
        -- Skip field_number - 1 fields, capture the next one, and unescape its doubled quotes and backslashes.
        ELSE regexp_replace(
            array_to_string(
                regexp_match(
                    point_key,
                    '^[(](?:(?:"(?:[^"]|"")*"|[^",]*),){' || (field_number - 1)::text || '}'
                        || '(?:"((?:[^"]|"")*)"|([^",]*))(?:,|[)]$)'
                ),
                ''
            ),
            E'(["\\\\])\\1', E'\\1', 'g'
        )
    END
$$;

COMMENT ON FUNCTION optics._get_key_field IS 'Extracts one field, numbered from 1, from the text of a composite key.';
