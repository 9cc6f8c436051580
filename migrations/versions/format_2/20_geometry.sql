-- A run stores each row's geometry and time. The columns are nullable and have no default, so no partition is rewritten.
-- geom is last, because a query reads the columns before the first one of variable length fastest.
ALTER TABLE optics.ordering
    ADD COLUMN time_at timestamptz,
    ADD COLUMN time_value double precision,
    ADD COLUMN geom @postgis@.geometry;

COMMENT ON COLUMN optics.ordering.time_at IS
    'The row''s time, from a timestamptz column, or from a timestamp or date column taken as UTC';
COMMENT ON COLUMN optics.ordering.time_value IS
    'The row''s time, from a numeric column, or from a time or interval column in seconds';
COMMENT ON COLUMN optics.ordering.geom IS
    'The row''s geometry as the run read it, or display coordinates for numeric columns; NULL in format 1';

ALTER TABLE optics.run
    ADD COLUMN geom_modifier text,
    ADD COLUMN geom_is_geography boolean,
    ADD COLUMN time_type text,
    ADD COLUMN display_axes text[];

COMMENT ON COLUMN optics.run.geom_modifier IS
    'The type modifier of geom_column, such as Point,27700; NULL if it has none, and in format 1';
COMMENT ON COLUMN optics.run.geom_is_geography IS 'Whether geom_column has the geography type; NULL in format 1';
COMMENT ON COLUMN optics.run.time_type IS 'The base type of time_column; NULL in format 1';
COMMENT ON COLUMN optics.run.display_axes IS 'For numeric columns, the names of the x and y axes of ordering.geom';
