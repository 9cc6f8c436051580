CREATE OR REPLACE FUNCTION optics._fetch_cursor_rows(scroll_cursor refcursor)
RETURNS SETOF record
LANGUAGE plpgsql ROWS 1000000
AS $$
BEGIN
    MOVE ABSOLUTE 0 FROM scroll_cursor;
    RETURN QUERY EXECUTE format('FETCH ALL FROM %I', scroll_cursor);
END
$$;

COMMENT ON FUNCTION optics._fetch_cursor_rows IS
'Rewinds a SCROLL cursor and returns all its rows. It replaces a temporary table in a read-only transaction.';
