"""Building a long history of runs quickly. benchmarks/history.py uses it too."""

from psycopg import sql


def copy_run(connection, run_id, copy_count):
    """Insert copies of a small run that finished at hourly intervals before it."""

    def list_columns(table, *excluded_columns):
        description = connection.execute(t"SELECT * FROM optics.{table:i} LIMIT 0").description
        names = [column.name for column in description if column.name not in excluded_columns]
        return sql.SQL(", ").join(map(sql.Identifier, names))

    columns = list_columns("run", "id", "finished_at")
    inserted_rows = connection.execute(t"""
    INSERT INTO optics.run (finished_at, {columns:q})
    SELECT finished_at - make_interval(hours => age_hours), {columns:q}
    FROM optics.run, generate_series({copy_count}::integer, 1, -1) AS age_hours
    WHERE id = {run_id}
    RETURNING id
    """)
    copy_ids = [copy_id for (copy_id,) in inserted_rows]
    for table in ("run_group", "ordering"):
        columns = list_columns(table, "run_id")
        connection.execute(t"""
        INSERT INTO optics.{table:i} (run_id, {columns:q})
        SELECT copy_id, {columns:q}
        FROM unnest({copy_ids}::bigint[]) AS copy_id
        CROSS JOIN LATERAL (SELECT * FROM optics.{table:i} WHERE run_id = {run_id} OFFSET 0) AS original_rows
        """)
    connection.execute("ANALYZE optics.run, optics.run_group, optics._ordering_shared")
