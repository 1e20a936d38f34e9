"""`@tuneline.run`: a function whose calls become tasks."""

import functools
import importlib
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast, overload

from tuneline.errors import InputError
from tuneline.jobs.batches import BatchHandle
from tuneline.jobs.driver.driver_tracker import DriverTracker
from tuneline.jobs.job import JobHandle
from tuneline.jobs.local_call import LocalCall
from tuneline.jobs.parcel import MAX_TASKS, Arguments, Parcel, check_count
from tuneline.jobs.request import Request, check_options, new_id
from tuneline.jobs.submission import Submission
from tuneline.options import BatchOptions, RunOptions, listing, parse
from tuneline.records import Run
from tuneline.runtime.child.calls import load_target
from tuneline.runtime.reporting import in_task

P = ParamSpec("P")
R = TypeVar("R")
Options = TypeVar("Options", bound=RunOptions)


class TaskFunction(Generic[P, R]):
    """A function with the options of its tasks. Calling it blocks, streams the log, and returns or raises."""

    def __init__(self, function: Callable[P, R], given: Mapping[str, object]) -> None:
        if not callable(function):
            raise InputError(
                f"tuneline.run decorates a function, not {function!r}. Name each option: accelerator=..."
            )
        functools.update_wrapper(self, function, updated=())
        self._plain = function
        self.local: Callable[P, R] = LocalCall(function, self)
        """Calls it in this process, with `Data` as paths and with a task's folders."""
        self.given = check_options(given)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if in_task():
            return self.local(*args, **kwargs)
        job = self.run_async(*args, **kwargs)
        with job.cancel_on_interrupt():
            value: R = job.result(stream_logs=True)
        return value

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else TaskFunction(self._plain.__get__(instance, owner), self.given)

    def __reduce__(self) -> tuple[Any, ...]:
        # By name where it can be, so that the task imports the module and its top level runs there too.
        name = getattr(self._plain, "__qualname__", "")
        found = getattr(sys.modules.get(self.__module__), name, None)
        if self.__module__ != "__main__" and isinstance(found, TaskFunction) and found._plain is self._plain:
            return load_target, (f"{self.__module__}:{name}",)
        return importlib.import_module("tuneline.jobs.decorator").decorated, (self._plain,)

    @listing(RunOptions)
    def options(self, **options: Unpack[RunOptions]) -> "TaskFunction[P, R]":
        """The same function with some options changed."""
        return TaskFunction(self._plain, {**self.given, **options})

    def run_async(self, *args: P.args, **kwargs: P.kwargs) -> JobHandle:
        """Start one call and return at once."""
        name = getattr(self, "__name__", None)
        return self._submission(Request(self.given), [(args, kwargs)], "job", name=name).start(JobHandle)

    @listing(BatchOptions)
    def run_async_map(self, inputs: Iterable[Any], **options: Unpack[BatchOptions]) -> BatchHandle:
        """Start a call for each input: a dict is keyword arguments, a tuple positional, anything else one."""
        if isinstance(inputs, str | Mapping) or not isinstance(inputs, Iterable):
            raise InputError(
                f"inputs is a {type(inputs).__name__}. Give a list with one entry for each task."
            )
        options = with_inherited(self, parse(BatchOptions, options))
        request = Request(options)
        submission = self._submission(
            request,
            [_arguments(entry) for entry in itertools.islice(inputs, MAX_TASKS + 1)],
            "batch",
            name=options.get("name"),
            max_concurrent=options.get("max_concurrent") or request.concurrency(),
            fail_fast=options.get("fail_fast", False),
            canary=options.get("canary", False),
        )
        return submission.start(BatchHandle)

    def _submission(
        self, request: Request, calls: list[Arguments], kind: str, **fields: object
    ) -> Submission:
        check_count(len(calls))
        self._check_signature(calls)
        if request.task.pack > 1:
            raise InputError("pack joins the trials of tuneline.tune. For a batch, use reuse_workers=True.")
        parcel = Parcel(request)
        parcel.add_calls(calls)
        run = request.run(
            Run, new_id(kind), kind=kind, work=parcel.pack(self, {}), count=len(calls), **fields
        )
        return Submission(request, parcel, run, DriverTracker)

    def _check_signature(self, calls: list[Arguments]) -> None:
        try:
            signature = inspect.signature(self._plain, follow_wrapped=False)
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


def _unwrapped(function: Callable[..., Any]) -> TaskFunction[..., Any]:
    """Stored pickles name it."""
    return TaskFunction(function, {})


@overload
def run(function: Callable[P, R], /, **options: Unpack[RunOptions]) -> TaskFunction[P, R]: ...
@overload
def run(**options: Unpack[RunOptions]) -> Callable[[Callable[P, R]], TaskFunction[P, R]]: ...
@listing(RunOptions)
def run(function: Any = None, /, **options: Unpack[RunOptions]) -> Any:
    """Make a function run as a task: `@tuneline.run(accelerator="gpu-l4", spot=True)`.

    A mistake in the options raises `InputError` here, not at the first call.
    """
    if function is None:
        return functools.partial(run, **check_options(options))
    return (
        function.options(**options) if isinstance(function, TaskFunction) else TaskFunction(function, options)
    )


def with_inherited(trainer: object, options: Options) -> Options:
    """A decorated trainer's options, overridden by those that are given."""
    return cast(Options, {**trainer.given, **options}) if isinstance(trainer, TaskFunction) else options
