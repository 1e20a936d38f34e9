"""Typed hyperparameters: the dimensions of a search, and binding and carrying their values."""

from tuneline.params.binding import bind
from tuneline.params.carrier import decode, encode
from tuneline.params.dimensions import Choice, Dimension, Float, Int, grid_points, grid_size

__all__ = ["Choice", "Dimension", "Float", "Int", "bind", "decode", "encode", "grid_points", "grid_size"]
