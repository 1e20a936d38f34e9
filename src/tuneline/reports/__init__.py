"""HTML and CSV reports of an experiment or a batch, and comparisons of searches."""

from tuneline.reports.comparison import write_comparison
from tuneline.reports.html import write_report
from tuneline.reports.table import write_csv

__all__ = ["write_comparison", "write_csv", "write_report"]
