"""Rendering of study reports, tables, plots and hyperedge drawings as HTML, SVG and text."""
