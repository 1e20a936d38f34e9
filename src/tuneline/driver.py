"""The process that carries out a run: `python -m tuneline.driver RUN_ID`."""

import sys
from collections.abc import Callable

from tuneline.errors import TunelineError
from tuneline.jobs.backends import open_backend
from tuneline.jobs.driver.loop import Driver
from tuneline.jobs.driver.observers import Announcer, Observer, watch
from tuneline.jobs.driver.source import Listed, Source
from tuneline.layout import RunFolder
from tuneline.records import Run
from tuneline.store import PatientStore
from tuneline.trackers.relay import Relay


def drive(folder: RunFolder) -> None:
    run = folder.run()
    if run.kind != "experiment":
        _carry_out(run, folder, lambda: Listed(run, folder))
        return
    # A batch starts sooner without these imports.
    from tuneline.tuning.engines.choice import open_tracker
    from tuneline.tuning.engines.search import Search
    from tuneline.tuning.search_run import SearchRun

    search = folder.current(folder.run_as(SearchRun))
    if search.engine == "katib":
        watch(open_tracker(search, folder), folder, _observers(search, folder))
    else:
        _carry_out(search, folder, lambda: Search(search))


def _carry_out(run: Run, folder: RunFolder, open_source: Callable[[], Source]) -> None:
    with folder.past_damage("It is made again from the tasks' results."):
        if (summary := folder.summary()) and summary.state.final:
            return
    Driver(run, folder, open_source(), open_backend(run, folder), _observers(run, folder)).drive()


def _observers(run: Run, folder: RunFolder) -> list[Observer]:
    return [*(Relay(run, tracker) for tracker in run.trackers), Announcer(run, folder)]


def main() -> int:
    try:
        drive(RunFolder(PatientStore.from_env(), sys.argv[1]))
    except TunelineError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
