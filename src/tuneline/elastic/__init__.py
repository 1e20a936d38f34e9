"""Slice health and elastic retry inside one JAX process."""
