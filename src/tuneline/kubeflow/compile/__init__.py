"""Compiling a pipeline, and fitting a user's values to its inputs."""
