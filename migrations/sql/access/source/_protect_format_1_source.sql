-- Readers of a format 1 run query its source with their own privileges. Column privileges cannot protect it, because
-- every run sets these columns.
CREATE OR REPLACE FUNCTION optics._protect_format_1_source()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT optics._is_administrator(current_user) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'permission denied: only an administrator may set a source with format_version %s', NEW.format_version
        );
    END IF;
    RETURN NEW;
END
$$;

COMMENT ON FUNCTION optics._protect_format_1_source IS
'Prevents a writer from creating a format 1 run, or changing the source of one.';

CREATE OR REPLACE TRIGGER protect_format_1_source
BEFORE INSERT OR UPDATE OF format_version, source_schema, source_table, where_sql ON optics.run
FOR EACH ROW WHEN (NEW.format_version < 2 AND NEW.source_table IS NOT NULL)
EXECUTE FUNCTION optics._protect_format_1_source();
