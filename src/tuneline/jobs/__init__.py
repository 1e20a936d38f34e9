"""Jobs and batches: submission, handles, the driver and its backends."""
