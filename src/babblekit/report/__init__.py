"""A study's result, its charts and its HTML report. Nothing in this package writes a file."""
