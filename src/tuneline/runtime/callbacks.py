"""The former home of `tuneline.keras`."""

from tuneline.keras import Checkpoint, ReportMetrics

__all__ = ["Checkpoint", "ReportMetrics"]
