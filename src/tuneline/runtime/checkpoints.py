"""The former home of `tuneline.checkpoints`."""

from tuneline.checkpoints import Checkpoints

__all__ = ["Checkpoints"]
