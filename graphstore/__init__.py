"""The ETL from source files to a snapshot: read, link, load, materialize and export."""
