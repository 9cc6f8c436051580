-- The template is split once, before any value is inserted, so braces and backslashes in a value (a user's identifier
-- or filter) are never interpreted. Every "{{" in the template itself opens a placeholder.
CREATE OR REPLACE FUNCTION optics._render_template(template text, replacements jsonb)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_segments CONSTANT text[] := string_to_array(template, '{{');
    v_result text := coalesce(v_segments[1], '');
    v_segment text;
    v_name text;
    v_value text;
BEGIN
    FOREACH v_segment IN ARRAY v_segments[2:] LOOP
        v_name := split_part(v_segment, '}}', 1);
        IF v_name = v_segment THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('template has an unterminated placeholder at %L', '{{' || left(v_segment, 20));
        END IF;
        v_value := replacements ->> v_name;
        IF v_value IS NULL THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('replacements must have a non-null value for the placeholder {{%s}}', v_name);
        END IF;
        v_result := v_result || v_value || substr(v_segment, length(v_name) + length('}}') + 1);
    END LOOP;
    RETURN v_result;
END
$$;

COMMENT ON FUNCTION optics._render_template IS
'Replaces each {{name}} in template by replacements ->> name, which must be SQL text that is already quoted.';
