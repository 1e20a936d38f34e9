"""`@tuneline.run`: a function whose calls become tasks."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, overload

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.job import JobHandle
from tuneline.jobs.packaging import MAX_PICKLE_BYTES, pickled, shown
from tuneline.jobs.request import concurrency, task_options
from tuneline.jobs.submission import MAX_TASKS, Submission, check_count
from tuneline.records import TaskInput
from tuneline.runtime.child.calls import load_target
from tuneline.runtime.reporting import in_task

P = ParamSpec("P")
R = TypeVar("R")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Function(Generic[P, R]):
    """A function with the options of its tasks. Calling it blocks, streams the log, and returns or raises."""

    def __init__(self, function: Callable[P, R], given: Mapping[str, Any]) -> None:
        if not callable(function):
            raise InputError(
                f"tuneline.run decorates a function, not {function!r}. Name each option: accelerator=..."
            )
        task_options(given)
        functools.update_wrapper(self, function, updated=())
        self.local = function
        """The plain function, which runs in this process."""
        self.given = dict(given)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if in_task():
            return self.local(*args, **kwargs)
        job = self.run_async(*args, **kwargs)
        with job.cancel_on_interrupt():
            value: R = job.result(stream_logs=True)
        return value

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else Function(self.local.__get__(instance, owner), self.given)

    def __reduce__(self) -> tuple[Any, ...]:
        # By name where it can be, so that the task imports the module and its top level runs there too.
        name = getattr(self.local, "__qualname__", "")
        found = getattr(sys.modules.get(self.__module__), name, None)
        if self.__module__ != "__main__" and isinstance(found, Function) and found.local is self.local:
            return load_target, (f"{self.__module__}:{name}",)
        return _unwrapped, (self.local,)

    def options(self, **options: Any) -> "Function[P, R]":
        """The same function with some options changed."""
        return Function(self.local, self.given | options)

    def run_async(self, *args: P.args, **kwargs: P.kwargs) -> JobHandle:
        """Start one call and return at once."""
        submission = Submission("job", self.given, kind="job", name=getattr(self, "__name__", None))
        self._prepare(submission, [(args, kwargs)])
        return submission.start(JobHandle, DriverTracker)

    def run_async_map(
        self,
        inputs: Iterable[Any],
        *,
        max_concurrent: int | None = None,
        retries: int | None = None,
        fail_fast: bool = False,
        canary: bool = False,
        name: str | None = None,
        **options: Any,
    ) -> BatchHandle:
        """Start a call for each input: a dict is keyword arguments, a tuple positional, anything else one.

        After a failure, `fail_fast` starts nothing new. With `canary`, the rest wait for task 0 to succeed.
        """
        if isinstance(inputs, str | Mapping) or not isinstance(inputs, Iterable):
            raise InputError(
                f"inputs is a {type(inputs).__name__}. Give a list with one entry for each task."
            )
        given = self.given | options | ({} if retries is None else {"retries": retries})
        submission = Submission("batch", given, kind="batch", name=name, fail_fast=fail_fast, canary=canary)
        run = submission.run
        run.max_concurrent = concurrency(max_concurrent, run.settings, run.options)
        entries = zip(inputs, range(MAX_TASKS + 1), strict=False)
        self._prepare(submission, [_arguments(entry) for entry, _ in entries])
        return submission.start(BatchHandle, DriverTracker)

    def _prepare(self, submission: Submission, calls: list[Arguments]) -> None:
        check_count(len(calls))
        self._check_signature(calls)
        if submission.run.options.pack > 1:
            raise InputError("pack joins the trials of tuneline.tune. For a batch, use reuse_workers=True.")
        blob, inputs = bytearray(), []
        for index, (args, kwargs) in enumerate(calls):
            piece, data = pickled((args, kwargs), submission.uploads, f"Input {index}")
            display = (
                kwargs if not args else [*args, kwargs] if kwargs else args[0] if len(args) == 1 else args
            )
            inputs.append(TaskInput(args=shown(display), span=(len(blob), len(blob) + len(piece)), data=data))
            blob += piece
            if len(blob) > MAX_PICKLE_BYTES:
                raise InputError(
                    f"The inputs are over {MAX_PICKLE_BYTES >> 20} MiB. Pass large ones as Data."
                )
        submission.blobs[submission.folder.arguments_key] = bytes(blob)
        submission.set_inputs(inputs)
        submission.set_work(self, {})

    def _check_signature(self, calls: list[Arguments]) -> None:
        try:
            signature = inspect.signature(self.local, follow_wrapped=False)
        except ValueError:
            return
        for index, (args, kwargs) in enumerate(calls):
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                name = getattr(self, "__name__", "the function")
                raise InputError(f"Input {index} does not fit {name}{signature}: {error}.") from None


def _arguments(entry: Any) -> Arguments:
    if isinstance(entry, dict) and all(isinstance(key, str) for key in entry):
        return (), entry
    return (entry if type(entry) is tuple else (entry,)), {}


def _unwrapped(function: Callable[..., Any]) -> Function[..., Any]:
    return Function(function, {})


@overload
def run(function: Callable[P, R], /, **options: Any) -> Function[P, R]: ...
@overload
def run(**options: Any) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def run(function: Any = None, /, **options: Any) -> Any:
    """Make a function run as a task: `@tuneline.run(accelerator="gpu-l4", spot=True)`.

    `docs/jobs.md` lists the options. A mistake in them raises `InputError` here, not at the first call.
    """
    if function is None:
        task_options(options)
        return functools.partial(run, **options)
    return function.options(**options) if isinstance(function, Function) else Function(function, options)


def inherited_options(trainer: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """A decorated trainer's options, overridden by those that are given."""
    given = {name: value for name, value in options.items() if value is not None}
    return (trainer.given if isinstance(trainer, Function) else {}) | given
