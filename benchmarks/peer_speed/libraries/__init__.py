"""One module for each library, which runs in that library's own environment."""
