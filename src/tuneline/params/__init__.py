"""Typed hyperparameters: the dimensions of a search, and binding and carrying their values."""

from tuneline.params.binding import bind
from tuneline.params.dimensions import Choice, Dimension, Float, Int, grid_points, grid_size
from tuneline.params.encoding import decode, encode

__all__ = ["Choice", "Dimension", "Float", "Int", "bind", "decode", "encode", "grid_points", "grid_size"]
