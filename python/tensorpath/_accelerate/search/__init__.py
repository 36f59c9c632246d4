"""Finds, by timing, the replacements that pay. None of this runs once accelerate has returned."""
