-- Writers cannot set source_dependencies, which the policies of all other roles evaluate.
CREATE OR REPLACE FUNCTION optics._set_source_dependencies()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_recorded_dependencies CONSTANT jsonb := NEW.source_dependencies;
BEGIN
    NEW.source_dependencies := NULL;
    IF NEW.source_oid IS NOT NULL AND NEW.source_is_remote IS NOT TRUE THEN
        IF EXISTS (
            SELECT
            FROM pg_class AS class
            JOIN pg_namespace AS namespace ON namespace.oid = class.relnamespace
            WHERE class.oid = NEW.source_oid
                AND (
                    NEW.source_table IS NULL  -- no result yet
                    OR (nspname, relname) = (NEW.source_schema, NEW.source_table)
                    AND has_any_column_privilege(to_regrole(quote_ident(NEW.owned_by)), class.oid, 'SELECT')
                )
        ) AND optics._is_self_contained_filter(NEW.options ->> 'where') IS NOT FALSE THEN
            NEW.source_dependencies := optics._list_source_dependencies(NEW.source_oid);
        END IF;
    END IF;

    IF TG_ARGV[0] = 'verify' THEN
        -- The source changed while the run was reading it. NULL remains until the next attempt sets source_oid.
        IF NEW.source_dependencies IS DISTINCT FROM v_recorded_dependencies THEN
            NEW.source_dependencies := NULL;
        END IF;
    ELSIF TG_OP = 'UPDATE'
        AND NEW.source_dependencies IS DISTINCT FROM OLD.source_dependencies
        AND NEW.state IN ('queued', 'running')
        AND NEW.error IS NOT NULL
    THEN
        -- The error can quote a value from the earlier source.
        NEW.error := 'an earlier attempt, on another source, failed';
    END IF;
    RETURN NEW;
END
$$;

COMMENT ON FUNCTION optics._set_source_dependencies IS
'Derives source_dependencies from source_oid and the filter, when a run is submitted and an attempt starts. '
'With the argument verify, it only clears a value that is no longer current.';

CREATE OR REPLACE TRIGGER set_source_dependencies
BEFORE INSERT OR UPDATE OF source_oid ON optics.run
FOR EACH ROW EXECUTE FUNCTION optics._set_source_dependencies();

CREATE OR REPLACE TRIGGER verify_source_dependencies
BEFORE UPDATE OF source_table, options ON optics.run
FOR EACH ROW EXECUTE FUNCTION optics._set_source_dependencies('verify');
