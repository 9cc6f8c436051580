"""Executors that read tiles and build their graphs: on local threads, or on a Dask cluster."""
