-- This script comes first, because it reads the xmin of optics.run's rows, which any update replaces.
ALTER TABLE optics.run
    ADD COLUMN owned_by text,
    ADD COLUMN source_oid oid,
    ADD COLUMN source_dependencies jsonb;
COMMENT ON COLUMN optics.run.owned_by IS 'The role that made the run. It differs from submitted_by under SET ROLE';
COMMENT ON COLUMN optics.run.source_oid IS 'The OID of the source; NULL if it is unknown or in another database';
COMMENT ON COLUMN optics.run.source_dependencies IS
'The relations whose privileges decide who may read the source; NULL if privileges cannot decide that';

-- Format 1 recorded only the source's name. Creating or renaming a table writes its row of pg_type, so an older row
-- proves that the table has had that name since the run. A view could have been redefined meanwhile, and a failed run
-- did not record which database it read.
UPDATE optics.run
SET owned_by = submitted_by,
    source_oid = (
        SELECT class.oid
        FROM pg_class AS class
        JOIN pg_namespace AS namespace ON namespace.oid = class.relnamespace
        JOIN pg_type AS row_type ON row_type.oid = class.reltype
        WHERE class.relkind IN ('r', 'p', 'm')
            AND age(row_type.xmin) >= age(run.xmin)
            AND (
                (class.relname, namespace.nspname) = (run.source_table::name, run.source_schema::name)
                OR run.started_at IS NULL AND run.options ->> 'table' = format('%I.%I', nspname, relname)
            )
    );
ALTER TABLE optics.run ALTER owned_by SET DEFAULT current_user, ALTER owned_by SET NOT NULL;
