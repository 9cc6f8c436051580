ALTER TABLE optics.run
    ADD COLUMN semi_major_axis double precision,
    ADD COLUMN semi_minor_axis double precision,
    ADD COLUMN group_type text,
    ADD COLUMN group_collation text;

COMMENT ON COLUMN optics.run.semi_major_axis IS
'The equatorial radius in metres of the ellipsoid that distances were measured on; NULL for WGS 84 or a planar run';
COMMENT ON COLUMN optics.run.semi_minor_axis IS 'The polar radius in metres of that ellipsoid';
COMMENT ON COLUMN optics.run.group_type IS
'The base type of group_column, if equal values can have different texts; NULL if groups are compared as text';
COMMENT ON COLUMN optics.run.group_collation IS 'The collation of group_column, if it is nondeterministic';
