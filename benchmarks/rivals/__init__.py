"""One adapter for each rival."""
