"""Trainers with optional parameters, and with more than one metric."""

import argparse
import json
import os
from pathlib import Path

import tuneline


def counts_arguments(**given):
    print(json.dumps(given))
    print(f"given={len(given)}")


def trades(size, wasteful=False):
    tuneline.report(megabytes=10 * size)
    return size / 4, size + wasteful


def trades_in_steps(size):
    checkpoint = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    for step in range(int(checkpoint.read_text()) + 1 if checkpoint.exists() else 1, 5):
        checkpoint.write_text(str(step))
        tuneline.report(step=step, accuracy=size * step / 16, seconds=size, megabytes=10 * size)


def bowl(x, lift=0, **ignored):
    return (x - 1) ** 2 + lift


if __name__ == "__main__":
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("--optimizer")
    parser.add_argument("--momentum", type=float)
    parser.add_argument("--decay", type=float)
    parser.add_argument("--nesterov", action="store_true")
    counts_arguments(**vars(parser.parse_args()))
