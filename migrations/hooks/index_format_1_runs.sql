-- Revision 0002 cannot do this itself, because it runs before the functions are installed. The assignment fires the
-- trigger that computes source_dependencies.
UPDATE optics.run SET source_oid = source_oid WHERE source_oid IS NOT NULL;
SELECT optics._index_runs(ARRAY(SELECT id FROM optics.run), is_new => true);
