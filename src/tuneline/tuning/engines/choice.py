"""Which engine a search gets."""

from typing import TYPE_CHECKING

from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.options import EngineName
from tuneline.records import Run
from tuneline.tuning.engines.base import Engine
from tuneline.tuning.engines.embedded import EmbeddedEngine
from tuneline.tuning.search_run import SearchRun

if TYPE_CHECKING:
    from tuneline.jobs.request import Request


def engine_named(name: EngineName) -> Engine:
    if name == "embedded":
        return EmbeddedEngine()
    from tuneline.tuning.engines.katib.engine import KatibEngine  # The Kubernetes client takes seconds.

    return KatibEngine()


def choose_engine(request: "Request") -> Engine:
    """Trials that span hosts get the embedded engine, unless another is named."""
    spans_hosts = request.task.hosts > 1 and not request.settings.engine
    return engine_named("embedded" if spans_hosts else request.settings.default_engine)


def open_tracker(run: Run, folder: RunFolder) -> Tracker:
    """The tracker of a run of any kind."""
    if isinstance(run, SearchRun):
        return engine_named(run.engine).tracker(run, folder)
    return DriverTracker(run, folder)
