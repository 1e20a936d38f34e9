"""Experiment and trial templates."""
