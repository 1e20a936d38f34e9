"""`tuneline gc`: removing from a store what nothing needs any more."""

from tuneline.cleanup.base import Garbage
from tuneline.cleanup.plan import Cleanup

__all__ = ["Cleanup", "Garbage"]
