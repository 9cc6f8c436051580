CREATE OR REPLACE FUNCTION optics._enforce_job_owner()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- An administrator may cancel a job or requeue an orphaned one, provided that the request is unchanged.
    IF TG_OP = 'UPDATE'
        AND (NEW.name, NEW.options, NEW.delivery, NEW.submitted_by, NEW.owned_by)
            = (OLD.name, OLD.options, OLD.delivery, OLD.submitted_by, OLD.owned_by)
        AND (NEW.state NOT IN ('queued', 'running') OR NEW.state = OLD.state OR OLD.state = 'running')
    THEN
        RETURN NEW;
    END IF;
    IF NEW.submitted_by <> session_user OR OLD.submitted_by <> session_user THEN
        RAISE insufficient_privilege USING MESSAGE = 'a job can be created or modified only by its own login role';
    END IF;
    -- A worker has all privileges of the login role, which SET ROLE or a SECURITY DEFINER function may be restricting.
    IF NEW.state = 'queued' AND current_user <> session_user THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('a job runs as its login role %I, so %I cannot submit it', session_user, current_user),
            HINT = 'log in as the role that the worker uses, or SET ROLE NONE';
    END IF;
    RETURN NEW;
END
$$;

COMMENT ON FUNCTION optics._enforce_job_owner IS 'Prevents a role from queuing a job for the worker of another role.';

CREATE OR REPLACE TRIGGER guard_request
BEFORE INSERT OR UPDATE OF name, state, options, delivery, submitted_by, owned_by ON optics.run
FOR EACH ROW EXECUTE FUNCTION optics._enforce_job_owner();
