"""One function each for a CPU, a GPU and a spot GPU. A machine that has no GPU runs all three on its CPU."""

import os
from pathlib import Path

import tuneline


@tuneline.run(accelerator="cpu")
def count_words(text: str) -> int:
    return len(text.split())


@tuneline.run(accelerator="gpu-l4")
def multiply(size: int) -> str:
    import jax.numpy as jnp

    product = jnp.ones((size, size)) @ jnp.ones((size, size))
    return f"{product[0, 0]:.0f} on {product.device.platform}"


@tuneline.run(accelerator="gpu-l4", spot=True)
def count_to(last: int) -> int:
    """Spot capacity can vanish at any time. The checkpoint folder comes back, so little is lost."""
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    step = int(saved.read_text()) if saved.exists() else 0
    while step < last:
        step += 1
        saved.with_suffix(".new").write_text(str(step))
        saved.with_suffix(".new").replace(saved)
    return step


jobs = {
    "cpu": count_words.run_async("one two three"),
    "gpu": multiply.run_async(256),
    "spot": count_to.run_async(100),
}
for name, job in jobs.items():
    print(f"{name}: {job.result()}")
