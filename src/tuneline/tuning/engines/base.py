"""The seam between a search and what carries it out: tuneline's own driver, or Katib."""

from typing import Protocol

from tuneline.jobs.tracker import Tracker
from tuneline.layout import RunFolder
from tuneline.options import EngineName
from tuneline.tuning.search_run import SearchRun


class Engine(Protocol):
    name: EngineName
    default_algorithm: str
    keeps_names: bool
    """Whether a search's name is its id. Otherwise each submission is a new run, unless it gives an id."""
    inherits_environment: bool
    """Whether a hand-written trial gets this machine's `KERAS_*` and `JAX_*` variables."""

    def prepare(self, run: SearchRun) -> SearchRun:
        """Refuse what it cannot run, and fit the run to itself, adding warnings. Contacts nothing."""

    def tracker(self, run: SearchRun, folder: RunFolder) -> Tracker:
        """What checks, starts and follows the run."""
