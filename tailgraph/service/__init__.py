"""The HTTP API and web page that `tailgraph serve` runs."""
