"""Read and validate the sources before they are loaded."""
