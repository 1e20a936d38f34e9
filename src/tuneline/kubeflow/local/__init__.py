"""Running a pipeline on this machine, by the rules of a KFP server.

`kfp.local` is not used: it has other rules for numbers, loops, conditions and failures, some of them silent.
"""
