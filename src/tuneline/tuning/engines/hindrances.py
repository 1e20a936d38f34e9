"""Warnings about a trainer's habits that keep a search from judging its trials as it should."""

from collections.abc import Iterator

from tuneline.outcomes import State
from tuneline.records import Attempt, Rank, Run, Series, TaskStatus
from tuneline.tuning.spec import SearchSpec


def out_of_step(run: Run, name: str, attempt: Attempt) -> Iterator[str]:
    """`name` is the objective, which the attempt has given."""
    for other in run.other_metrics:
        if other in attempt.metrics and attempt.metrics[other].is_out_of_step(
            attempt.metrics[name], run.strategy(name)
        ):
            yield (
                f"A trial's best {name} came with no {other}, so its last {other} counts, which may be of "
                'another model. Give them in one report or one line, or use score="last".'
            )


def hindrances(spec: SearchSpec, trial: TaskStatus, attempt: Attempt) -> Iterator[str]:
    """`attempt` is the latest of a trial that has an objective."""
    name = spec.objective.name
    series = attempt.metrics[name]
    if not (spec.trial_steps or spec.max_total_steps):
        return
    if series.only_returned or (series.returned and series.rank < Rank.REPORTED):
        yield (
            f"The trainer only returns {name}, so its steps are not seen, and no trial can be paused or "
            f"stopped. Call tuneline.report(step=..., {name}=...) as it trains."
        )
    elif series.rank is Rank.REPORTED and series.step == 1 and attempt.metrics.get("step", series).step > 1:
        yield (
            f"The trainer reports other steps before its first {name}. Trials are compared, and their steps "
            f"counted, only where {name} is reported, so report it at every step, with step=."
        )
    elif spec.trial_steps:
        yield from _of_length(spec.trial_steps, trial, series)
    if spec.trial_steps:
        yield from _of_checkpoint(attempt, series)
        yield from _of_other_metrics(spec, attempt)


def _of_other_metrics(spec: SearchSpec, attempt: Attempt) -> Iterator[str]:
    given = {each.name: attempt.metrics.get(each.name) for each in spec.also}
    if late := [name for name, own in given.items() if not own or own.only_returned]:
        yield (
            f"Trials do not give {', '.join(late)} as they train, so {spec.objective.name} alone decides "
            "which go on. Report every objective and constrained metric at each step."
        )


def _of_length(trial_steps: int, trial: TaskStatus, series: Series) -> Iterator[str]:
    if series.step > trial_steps:
        yield (
            f"The trainer goes on past trial_steps={trial_steps}, so trials are stopped at their next "
            "report. Make trial_steps the last step that it reports."
        )
    elif trial.state is State.SUCCEEDED and series.step * 4 <= trial_steps:
        yield (
            f"A trial ended at step {series.step}, far short of trial_steps={trial_steps}. "
            "Unless it stops itself early, make trial_steps the last step that it reports."
        )


def _of_checkpoint(attempt: Attempt, series: Series) -> Iterator[str]:
    if attempt.checkpoint == "ignored":
        yield (
            "A paused trial started again from its first step, so trials are now stopped instead of paused. "
            "To resume, load what the trainer saved in TUNELINE_CHECKPOINT_DIR, and count on from there."
        )
    elif attempt.checkpoint == "missing" and series.rank is Rank.REPORTED:
        yield (
            "The trainer saves no checkpoint before it reports, so trials are stopped instead of paused, and "
            "none gets a second chance. Save in TUNELINE_CHECKPOINT_DIR before each report, and load it."
        )
    elif attempt.checkpoint == "missing" or (series.rank < Rank.REPORTED and not series.returned):
        yield (
            "The trainer only prints its objective, so trials are stopped by a signal instead of paused, "
            "and may run a little past their steps. To pause, save a checkpoint and call tuneline.report."
        )
