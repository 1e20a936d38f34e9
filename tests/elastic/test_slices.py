import os
import subprocess
import sys
from pathlib import Path


def test_elastic_retry_on_eight_devices_in_four_slices():
    """In a process of its own: the device count is fixed at start, and a retry deletes every array."""
    cases = Path(__file__).with_name("slice_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(cases)]
    done = subprocess.run(
        command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "8"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
