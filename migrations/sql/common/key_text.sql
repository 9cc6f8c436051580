CREATE OR REPLACE FUNCTION optics.key_text(key anyelement)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET DateStyle = 'ISO, YMD'
SET TimeZone = 'UTC'
SET IntervalStyle = 'postgres'
SET extra_float_digits = 1
SET bytea_output = 'hex'
SET lc_monetary = 'C'
AS $$
BEGIN
    RETURN key::pg_catalog.text;
END
$$;

COMMENT ON FUNCTION optics.key_text IS
'Returns a key as the text that ordering.point_key stores, independent of session settings. '
'Pass a composite key as ROW(a, b).';
