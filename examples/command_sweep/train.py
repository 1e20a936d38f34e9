"""A plain script with no tuneline in it. It prints its metric as name=value."""

import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
lr = parser.parse_args().lr

weight = 0.0
for _ in range(20):
    weight -= lr * 2 * (weight - 3)
    print(f"loss={(weight - 3) ** 2}")
