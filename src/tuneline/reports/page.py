"""Rendering a report's template into one HTML file, with everything inside it."""

from collections.abc import Mapping
from pathlib import Path

from tuneline.durations import spell
from tuneline.errors import import_extra
from tuneline.jobs.progress import describe_values
from tuneline.own_files import mark_own
from tuneline.reports.styling import Figure
from tuneline.reports.table import as_text, is_number


def write_page(template: str, target: Path, figures: Mapping[str, Figure | None], **facts: object) -> Path:
    plotly = import_extra("plotly.offline", "report", "An HTML report")
    import jinja2

    environment = jinja2.Environment(loader=jinja2.PackageLoader("tuneline.reports", ""), autoescape=True)
    environment.filters |= {"text": as_text, "brief": describe_values, "spell": spell}
    environment.filters["type_name"] = lambda value: type(value).__name__
    environment.tests["numeric"] = is_number
    page = environment.get_template(template).render(
        figures={name: figure for name, figure in figures.items() if figure},
        plotly=plotly.get_plotlyjs() if any(figures.values()) else "",
        **facts,
    )
    target.write_text(page, encoding="utf-8", errors="backslashreplace")
    mark_own(target)
    return target
