"""The engine that hands an Experiment to a real Katib, and follows it."""
