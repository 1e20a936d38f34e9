"""`tuneline.elastic` on 8 CPU devices in 4 slices. test_slices.py runs this file."""

import threading
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import eventually

from tuneline import InputError, elastic
from tuneline.checkpoints import Checkpoints

SLICES = {index: jax.devices()[2 * index : 2 * index + 2] for index in range(4)}
ALL = {0, 1, 2, 3}


def lost(code="DATA_LOSS"):
    return jax.errors.JaxRuntimeError(f"{code}: the connection to a worker broke")


class Faulty(elastic.DefaultSliceHealthChecker):
    """The real check, but a slice in `faults` raises that error, or answers with that function."""

    def __init__(self, faults=None, **options):
        super().__init__(SLICES, **options)
        self.faults = faults or {}

    def compute(self, index, numbers):
        fault = self.faults.get(index)
        if isinstance(fault, Exception):
            raise fault
        return fault(numbers) if fault else super().compute(index, numbers)


def failing(errors, **options):
    """Decorate a function that raises these errors in turn, then returns how often it was called."""
    calls = []

    @elastic.Manager(checker=Faulty()).elastic_retry(**options)
    def work():
        calls.append(None)
        if len(calls) <= len(errors):
            raise errors[len(calls) - 1]
        return len(calls)

    return work, calls


def test_devices_are_grouped_by_slice():
    devices = [SimpleNamespace(slice_index=index) for index in (1, 0, 1)]
    assert elastic.get_slice_to_devices(devices) == {0: [devices[1]], 1: [devices[0], devices[2]]}
    assert elastic.get_slice_to_devices() == {0: jax.devices()}


def test_slices_are_checked_at_once():
    together = threading.Barrier(4, timeout=20)

    def meet(numbers):
        together.wait()
        return 2 * numbers

    assert elastic.get_active_slice_indices(checker=Faulty(dict.fromkeys(ALL, meet))) == ALL


def test_a_lost_slice_is_inactive():
    assert elastic.get_active_slice_indices(SLICES) == ALL
    assert elastic.get_active_slice_indices(checker=Faulty({1: lost(), 3: lost("INTERNAL")})) == {0, 2}


@pytest.mark.parametrize(
    ("fault", "raised", "text"),
    [
        (lambda numbers: numbers, ValueError, "Slice 2 computed"),
        (lost("RESOURCE_EXHAUSTED"), jax.errors.JaxRuntimeError, "RESOURCE_EXHAUSTED"),
        (KeyError("DATA_LOSS"), KeyError, "DATA_LOSS"),
    ],
)
def test_wrong_values_and_other_errors_are_raised(fault, raised, text):
    with pytest.raises(raised, match=text):
        elastic.get_active_slice_indices(checker=Faulty({2: fault}))


def test_a_hung_check_times_out():
    release = threading.Event()

    def hang(numbers):
        release.wait()
        return 2 * numbers

    with pytest.raises(TimeoutError, match="hung"):
        elastic.wait_for_slices(4, timeout=0.1, checker=Faulty({0: hang}))
    impatient = Faulty({0: hang}, timeout=0.5)
    eventually(lambda: elastic.get_active_slice_indices(checker=impatient) == {1, 2, 3})
    release.set()
    assert elastic.wait_for_slices(4, poll_interval=0.01, checker=impatient) == ALL


def test_waiting_returns_every_live_slice_or_says_which_there_are():
    checker = Faulty({3: lost()})
    assert elastic.wait_for_slices(2, checker=checker) == {0, 1, 2}
    with pytest.raises(TimeoutError, match=r"3 of the 4 slices needed are active: \[0, 1, 2\]"):
        elastic.wait_for_slices(4, 0.01, 0.05, checker=checker)
    with pytest.raises(InputError, match="from 1 to 4"):
        elastic.wait_for_slices(5, slice_to_devices=SLICES)


def test_training_shrinks_restores_and_grows(tmp_path):
    def batch(step):
        return np.random.default_rng(step).normal(size=(24, 24)).astype("float32")

    @jax.jit
    def update(weights, x):
        return weights - 0.1 * jax.grad(lambda w: jnp.mean((x @ w - 1) ** 2))(weights)

    checker = Faulty()
    manager = elastic.Manager(checker=checker)
    attempts, calls = [], []

    @manager.elastic_retry(
        minimum_slice_count=2,
        poll_interval=0.01,
        pre_callback=lambda: calls.append("before"),
        on_elastic_event_callback=lambda: calls.append(f"event with {len(jax.live_arrays())} arrays"),
    )
    def train():
        rows = jax.NamedSharding(jax.sharding.Mesh(manager.active_devices, ("data",)), jax.P("data"))
        with Checkpoints(tmp_path, every=2) as checkpoints:
            start, weights = checkpoints.restore(jax.device_put(np.zeros(24, "float32"), rows))
            attempts.append((start, len(weights.devices()), jnp.zeros(1).device.id))
            for step in range(start, 8):
                if step == 3 and len(attempts) == 1:
                    checker.faults[0] = lost()
                    raise lost()
                if step == 5 and len(attempts) == 2:
                    checker.faults.clear()
                    eventually(lambda: manager.available_inactive_slices == {0})
                    checkpoints.save(step, weights)
                    raise elastic.ScaleUpSignalError
                weights = update(weights, jax.device_put(batch(step), rows))
                checkpoints.step(step + 1, weights)
        return np.asarray(weights)

    weights = train()
    assert attempts == [(0, 8, 0), (2, 6, 2), (5, 8, 0)]
    assert calls == ["before", "event with 0 arrays", "before", "event with 0 arrays", "before"]
    unbroken = jnp.zeros(24)
    for step in range(8):
        unbroken = update(unbroken, batch(step))
    np.testing.assert_allclose(weights, unbroken, atol=1e-6)


@pytest.mark.parametrize("limit", [{"max_retries": 3}, {"retry_policy": elastic.ElasticRetryLimit(3)}])
def test_a_limit_counts_attempts(limit):
    assert failing([lost(), elastic.ScaleUpSignalError()], **limit)[0]() == 3
    errors = [lost(), lost(), lost()]
    work, calls = failing(errors, **limit)
    with pytest.raises(elastic.ElasticRuntimeError) as raised:
        work()
    assert (len(calls), raised.value.__cause__) == (3, errors[2])


def test_a_policy_gets_the_attempt_and_the_error():
    errors, asked = [elastic.ScaleUpSignalError(), lost()], []

    def only_growth(attempt, error):
        asked.append((attempt, error))
        return isinstance(error, elastic.ScaleUpSignalError)

    with pytest.raises(elastic.ElasticRuntimeError):
        failing(errors, retry_policy=only_growth)[0]()
    assert asked == [(1, errors[0]), (2, errors[1])]


def test_no_limit_means_unlimited():
    assert failing([lost()] * 12)[0]() == 13


@pytest.mark.parametrize(
    "options", [{"max_retries": 2, "retry_policy": print}, {"max_retries": 0}, {"minimum_slice_count": 5}]
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValueError, match=r"[Gg]ive"):
        failing([], **options)


@pytest.mark.parametrize("error", [KeyError("mine"), lost("INVALID_ARGUMENT")])
def test_other_errors_are_not_retried(error):
    work, calls = failing([error])
    with pytest.raises(type(error)):
        work()
    assert len(calls) == 1


def test_a_bug_that_looks_like_a_lost_slice_is_not_retried_for_ever():
    work, calls = failing([lost("INTERNAL")] * 9)
    with pytest.raises(jax.errors.JaxRuntimeError):
        work()
    assert len(calls) == 3


def test_every_slice_is_needed_by_default():
    manager = elastic.Manager(checker=Faulty({1: lost()}))
    with pytest.raises(TimeoutError):
        manager.elastic_retry(poll_interval=0.01, timeout=0.05)(pytest.fail)()
    assert (manager.scale_by_active_slices(32), manager.scale_by_active_slices(1.0)) == (24, 0.75)


class AllAlive(elastic.SliceHealthChecker):
    def dispatch(self):
        pass

    def validate(self):
        return set(self.slice_to_devices)


class WithProperty(AllAlive):
    slice_to_devices = property(lambda self: SLICES)


class SetsItsOwn(AllAlive):
    def __init__(self):
        self.slice_to_devices = SLICES
        super().__init__()


def test_a_checker_keeps_the_slices_that_it_is_given_or_has():
    for checker in (AllAlive(SLICES), AllAlive(slice_to_devices=SLICES), WithProperty(), SetsItsOwn()):
        assert elastic.Manager(checker=checker).active_slice_indices == ALL
    with pytest.raises(InputError, match="of type list"):
        AllAlive(jax.devices())
