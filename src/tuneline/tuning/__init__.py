"""Experiments: rendering, lint, results and the two engines."""
