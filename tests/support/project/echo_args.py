"""A plain script with no tuneline in it: it prints its arguments as hex, and the first as a metric."""

import os
import sys

for argument in sys.argv[2:]:
    print("arg", os.fsencode(argument).hex())
print(f"score={sys.argv[1]}")
sys.exit(3 if sys.argv[1] == "fail" else 0)
