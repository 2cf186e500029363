"""Parse source files into typed tables. No reader accesses the store."""
