"""The `__main__` of a process that a task starts by spawn or forkserver: the script's helpers, by name."""

from tuneline.runtime.child.calls import load_helpers

if __name__ == "__mp_main__":
    globals().update(load_helpers())
