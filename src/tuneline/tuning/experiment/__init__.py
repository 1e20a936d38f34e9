"""Katib's YAML, in and out. Nothing else but the Katib engine knows its strings."""
