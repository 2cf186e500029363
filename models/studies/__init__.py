"""Studies: sets of trials defined in a TOML file, and the statistics that compare their results."""
