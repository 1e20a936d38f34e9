"""Running a pipeline on a schedule, on a server or from the store."""
