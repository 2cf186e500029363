"""Device transfer and candidate sampling."""
