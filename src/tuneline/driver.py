"""The process that carries out a run: `python -m tuneline.driver RUN_ID`."""

import sys

from tuneline.errors import TunelineError
from tuneline.jobs.backends import open_backend
from tuneline.jobs.driver.loop import Driver
from tuneline.jobs.driver.source import Listed, Source
from tuneline.layout import RunFolder
from tuneline.store import PatientStore


def drive(folder: RunFolder) -> None:
    run = folder.run()
    with folder.past_damage("It is made again from the tasks' results."):
        if (summary := folder.summary()) and summary.state.final:
            return
    source: Source
    if run.kind == "experiment":  # A batch starts sooner without these imports.
        from tuneline.tuning.engines.search import Search
        from tuneline.tuning.search_run import SearchRun

        source = Search(run := folder.current(folder.run_as(SearchRun)))
    else:
        source = Listed(run, folder)
    Driver(run, folder, source, open_backend(run, folder)).drive()


def main() -> int:
    try:
        drive(RunFolder(PatientStore.from_env(), sys.argv[1]))
    except TunelineError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
