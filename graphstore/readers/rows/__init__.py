"""Read tabular files (catalogues, interactions, reviews and chat logs). The entry point is `table.read_table`."""
