import pytest
from helpers import eventually, processes_of


@pytest.fixture
def gone(backend, request):
    """Waits until nothing of a run is left running."""

    def wait(run_id):
        if backend == "local":
            eventually(lambda: not processes_of(run_id))
        else:
            eventually(lambda: not request.getfixturevalue("kubernetes").leftovers())

    return wait
