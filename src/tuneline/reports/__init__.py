"""HTML and CSV reports of an experiment or a batch."""

from tuneline.reports.html import write_report
from tuneline.reports.table import write_csv

__all__ = ["write_csv", "write_report"]
