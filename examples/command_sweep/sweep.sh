#!/bin/sh
# Task 0 runs alone first, so a typo costs one task and not all of them.
cd "$(dirname "$0")" || exit
exec tuneline map --minimize loss -- python3 train.py --lr {lr} ::: lr=0.01,0.1,0.4
