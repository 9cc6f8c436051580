CREATE OR REPLACE FUNCTION optics._set_run_bits(run_bits bit varying, run_ids bigint[], bit_value integer DEFAULT 1)
RETURNS bit varying
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run_id integer;
BEGIN
    FOREACH v_run_id IN ARRAY run_ids LOOP
        -- "bit" is the function behind a cast to bit(n), which pads with zeros.
        run_bits := set_bit("bit"(run_bits, greatest(length(run_bits), v_run_id + 1), true), v_run_id, bit_value);
    END LOOP;
    RETURN run_bits;
END
$$;

COMMENT ON FUNCTION optics._set_run_bits IS 'Returns a bitmap of runs with the bits of run_ids set to bit_value.';
