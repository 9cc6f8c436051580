"""The private PostgreSQL server that is installed and started when no database is configured."""
