import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from tuneline.tuning.algorithms.gaussian import GaussianProcess, one_thread, prior


def fitted(inputs, values):
    owners, kernel = np.arange(inputs.shape[1]), prior(inputs.shape[1])[0]
    for _ in range(30):
        model = GaussianProcess(inputs, values, owners, kernel)
        kernel = model.likelier_kernel()
    return model, np.exp(kernel)


def test_it_learns_which_input_matters_and_how_noisy_the_values_are():
    draw = np.random.default_rng(0)
    inputs, unseen = draw.random((150, 3)), draw.random((200, 3))
    model, (wavy, idle, _, _, noise) = fitted(inputs, np.sin(12 * inputs[:, 0]) + draw.normal(0, 0.2, 150))
    assert idle > 10 * wavy and 0.03 < noise < 0.055
    mean, spread = model.predict(unseen)
    errors = np.abs(mean - np.sin(12 * unseen[:, 0]))
    assert errors.mean() < 0.1 and (errors < 3 * spread).mean() > 0.95


def test_repeated_points_without_noise_still_factor():
    inputs = np.repeat(np.random.default_rng(0).random((20, 2)), 8, axis=0)
    model, _ = fitted(inputs, inputs[:, 0])
    assert np.allclose(model.predict(inputs)[0], inputs[:, 0], atol=1e-3)


def test_blas_is_held_to_one_thread_and_let_go():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    with threadpool_limits(2):
        before = threads()
        with one_thread():
            assert 1 in threads() or not before
        assert threads() == before
