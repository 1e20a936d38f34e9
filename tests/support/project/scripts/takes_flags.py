"""Takes flags of every kind and a config file, and fails unless all of them arrived as they were meant."""

import argparse
import json

import yaml

parser = argparse.ArgumentParser()
parser.add_argument("config", type=open)
parser.add_argument("--norm", type=bool, default=False)
parser.add_argument("--fast", action="store_true")
parser.add_argument("--shift", type=float)
parser.add_argument("--model.box", type=float, nargs="+")
flags = vars(parser.parse_args())
file = flags.pop("config")
config = json.load(file) if file.name.endswith(".json") else yaml.safe_load(file)

assert config == {"norm": False, "fast": flags["fast"], "shift": -1e-5, "model": {"box": [-2e-5, 3]}}, config
assert flags == {"norm": False, "fast": config["fast"], "shift": -1e-5, "model.box": [-2e-5, 3]}, flags
print("Train loss: 0.01")
print("Val loss:", 0.25 if flags["fast"] else 0.5)
