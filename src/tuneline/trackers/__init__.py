"""Copying a search into an experiment tracker as it runs.

The driver's `relay` starts `copying` as a process of its own, so that no tracker can hang or crash it.
"""
