-- CREATE SCHEMA IF NOT EXISTS would require a privilege on the database even if the schema exists.
DO $$
BEGIN
    IF pg_catalog.to_regnamespace($name$@postgis@$name$) IS NULL THEN
        CREATE SCHEMA @postgis@;
    END IF;
END
$$;
CREATE EXTENSION IF NOT EXISTS postgis SCHEMA @postgis@;
