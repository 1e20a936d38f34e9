"""The driver: one replayable loop that carries a run out."""
