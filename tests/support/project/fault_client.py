"""A client that submits a batch or a search under a fixed id, and waits. Running it again attaches."""

import sys

import stepping
import tasks

import tuneline

kind, run_id, count, log = sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4]
options = {"id": run_id, "retries": 20, "max_concurrent": 2, "tasks_per_pod": 4}
fixed = {"log": log, "pause": 0.3}
try:
    if kind == "batch":
        tuneline.run(tasks.counted).run_async_map([{"x": x, **fixed} for x in range(count)], **options).wait()
    elif kind == "halving":
        steps = {"trial_steps": 8, "min_trial_steps": 2, "max_trials": count, "fixed": {"pause": 0.1}}
        space = {"level": tuneline.Float(0, 1)}
        tuneline.tune_async(stepping.train, space, minimize="loss", seed=1, **steps, **options).wait()
    else:
        space = {"x": tuneline.Float(0, 1)}
        tuneline.tune_async(
            tasks.counted, space, fixed=fixed, minimize="x", max_trials=count, seed=1, **options
        ).wait()
except tuneline.TunelineError as error:
    print(error)
    sys.exit(error.exit_code)
