"""The time from DataFrames to a tuned model, for tailgraph and for other libraries."""
