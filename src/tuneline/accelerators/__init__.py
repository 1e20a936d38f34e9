"""GPUs and TPUs: their names, where their pods run, and what they cost."""

from tuneline.accelerators.costs import hourly_rate, usage
from tuneline.accelerators.hardware import Accelerator, catalog
from tuneline.accelerators.names import parse_accelerator
from tuneline.accelerators.providers import Placement, placement

__all__ = ["Accelerator", "Placement", "catalog", "hourly_rate", "parse_accelerator", "placement", "usage"]
