"""Compile, upload, run and schedule pipelines."""
