"""The local Prefect server, the Dask cluster, logging, garbage collection and artifacts."""
