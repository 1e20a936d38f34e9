"""What a stored trainer's Job on Katib and the program in it agree on."""

from tuneline.errors import NotFound
from tuneline.layout import R, RunFolder

PREEMPTED = 143  # The Job does not count this exit code as a failure.
TEMPLATE_FLAG = "--template"

ASSIGNMENTS = "TUNELINE_KATIB_ASSIGNMENTS"  # NAME=TEXT, one a line. No shell sees them.
STRATEGY = "TUNELINE_KATIB_STRATEGY"  # How Katib reads the objective, if that is known.
EXPERIMENT = "TUNELINE_KATIB_EXPERIMENT"
GENERATION = "TUNELINE_KATIB_GENERATION"  # Empty unless the algorithm is PBT.
PARENT = "TUNELINE_KATIB_PARENT"


class TemplateFolder(RunFolder):
    """A trainer that anyone's Experiment may run. Its record is a run's, which names its code and data."""

    ROOT = "templates"

    def run_as(self, kind: type[R]) -> R:
        if run := kind.read(self.store, self.run_key):
            return run
        raise NotFound(f"{self.store.url} has no template {self.id}. Install or render it again.")
