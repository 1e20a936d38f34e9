"""Finds the metrics in what a program prints. Pure: bytes in, values out."""

from tuneline.printed.patterns import check_pattern
from tuneline.printed.readings import Printed, is_provisional
from tuneline.printed.scanner import LogScanner, metric_names
from tuneline.printed.screen import plain

__all__ = ["LogScanner", "Printed", "check_pattern", "is_provisional", "metric_names", "plain"]
