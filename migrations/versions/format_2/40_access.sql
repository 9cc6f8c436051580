-- Sets of runs are stored as bitmaps, in which bit N stands for run N. A policy then loads the visible set with a few
-- rows and tests a row with one lookup, whatever the number of runs. Ids are not reused, so a dropped run's bit stays.
CREATE TABLE optics._run_set (
    owned_by text,
    source_dependencies jsonb,
    run_bits bit varying NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    CONSTRAINT run_set_has_one_key CHECK (num_nonnulls(owned_by, source_dependencies) = 1)
);
COMMENT ON TABLE optics._run_set IS
'The runs of one role, or the ended runs of one source. Concurrent transactions may split a set into several rows';

CREATE TABLE optics._run_name (
    name text,
    owned_by text,
    first_run_id bigint NOT NULL,
    run_bits bit varying NOT NULL,
    -- Not regrole, which would fail a restore on a server without the role. It is 0 if the role did not exist.
    owner_oid oid NOT NULL,
    -- The OID of this table when owner_oid was recorded. It differs after a restore, which invalidates owner_oid.
    table_oid oid NOT NULL,
    PRIMARY KEY (name, owned_by)
);
COMMENT ON TABLE optics._run_name IS 'The runs that one role has made under one name, including dropped ones';

CREATE TABLE optics.run_share (
    name text,
    owned_by text,
    grantee regrole,
    PRIMARY KEY (name, owned_by, grantee)
);
COMMENT ON TABLE optics.run_share IS 'One row per role that a name is shared with';
COMMENT ON COLUMN optics.run_share.name IS 'The name of the runs';
COMMENT ON COLUMN optics.run_share.owned_by IS 'The role that shared them; the share covers only its runs';
COMMENT ON COLUMN optics.run_share.grantee IS 'The role that may see them';

CREATE INDEX run_by_owner ON optics.run (name, owned_by);

-- A worker has all privileges of submitted_by, so a run made under SET ROLE is never queued, not even for a retry.
ALTER TABLE optics.run ADD CONSTRAINT job_is_owned_by_submitter
CHECK (owned_by = submitted_by OR state <> 'queued' AND attempts >= max_attempts);

-- Format 1 gave readers default privileges in this schema, which reach users' objects and the ordering's leaf tables.
-- Every migration now grants them its own objects instead.
DO $$
DECLARE
    v_reader regrole;
BEGIN
    FOR v_reader IN
        SELECT privilege.grantee
        FROM pg_default_acl
        CROSS JOIN LATERAL aclexplode(defaclacl) AS privilege
        WHERE defaclnamespace = 'optics'::regnamespace
            AND pg_get_userbyid(defaclrole) = current_user
            AND (defaclobjtype, privilege.privilege_type) IN (('r', 'SELECT'), ('f', 'EXECUTE'))
            AND privilege.grantee <> 0
        GROUP BY privilege.grantee
        HAVING count(*) = 2
    LOOP
        EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA optics REVOKE SELECT ON TABLES FROM %s', v_reader);
        EXECUTE format('ALTER DEFAULT PRIVILEGES IN SCHEMA optics REVOKE EXECUTE ON ROUTINES FROM %s', v_reader);
    END LOOP;
END
$$;
