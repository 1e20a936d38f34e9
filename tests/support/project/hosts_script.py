"""A JAX script with no tuneline in it. With an argument, host 1 gives up before the collective."""

import sys

import jax
import psutil
from jax.experimental.multihost_utils import process_allgather

if sys.argv[1:]:
    jax.distributed.initialize()  # As scripts written for other launchers do.
    if jax.process_index() == 1:
        sys.exit(7)
print(f"total={process_allgather(jax.process_index() + 1).sum()}")
for connection in psutil.Process().net_connections():
    if connection.status == psutil.CONN_LISTEN:
        print("listening on", connection.laddr.ip)
