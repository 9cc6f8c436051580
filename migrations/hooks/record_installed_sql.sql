-- The next migration drops only the helpers that are recorded here, so a user's function in this schema is safe.
DELETE FROM optics._helper_function;
INSERT INTO optics._helper_function (signature, declaration_digest)
SELECT routine.oid::regprocedure::text, helper.declaration_digest
FROM jsonb_each_text('@declaration_digests@') AS helper (name, declaration_digest)
JOIN pg_proc AS routine ON routine.proname = helper.name AND routine.pronamespace = 'optics'::regnamespace;

-- Every command compares this with the digest of its own files.
UPDATE optics.alembic_version SET sql_digest = '@sql_digest@';
