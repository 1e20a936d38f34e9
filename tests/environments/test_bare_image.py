"""Work on a cluster, in an image that holds only Python."""

import pytest
from needs_packages import loss

import tuneline
from tuneline.settings import load_settings
from tuneline.store import Store

pytestmark = pytest.mark.cluster


def test_the_index_is_asked_once_for_a_package_that_the_image_lacks(only_python, nothing_left):
    index, task = only_python, tuneline.run(loss, requirements=["abacus<3"])

    assert task(5) == 9
    assert [index.asked_for(name) for name in ("abacus", "uv", "tuneline")] == [1, 1, 0]

    index.requests.clear()
    assert task(3) == 1
    assert index.requests == []

    with pytest.raises(tuneline.TaskFailed, match=r"(?s)No solution found.*abacus>9") as caught:
        task.options(requirements=["abacus>9"])(3)
    assert caught.value.reason == "EnvironmentFailed"

    store = Store.open(load_settings())
    records = [
        key for prefix in ("runs", "environments") for key in store.list(prefix) if key.endswith(".json")
    ]
    assert not any(b"sesame" in store.get(key) for key in records)
