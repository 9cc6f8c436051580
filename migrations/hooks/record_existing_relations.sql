-- reset_privileges.sql tells new relations from these, whose grants it preserves.
DO $$
BEGIN
    PERFORM set_config('optics.existing_relations', coalesce(array_agg(oid), '{}')::text, true)
    FROM pg_class
    WHERE relnamespace = 'optics'::regnamespace;
END
$$;
