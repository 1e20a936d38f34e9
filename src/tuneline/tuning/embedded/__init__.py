"""The embedded engine: an Experiment as a source of tasks for the driver, with no Katib."""
