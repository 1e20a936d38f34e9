"""Every keyword option of the public calls: its type, its meaning, and how it is checked at the door.

None always means "not given". A call lists what it takes as `**options: Unpack[RunOptions]`.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any, Literal, Protocol, TypeVar, cast, get_args, runtime_checkable

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)
from typing_extensions import TypedDict

from tuneline import pod_settings as pods
from tuneline.credentials import masked, without_credentials
from tuneline.durations import Duration, seconds
from tuneline.errors import InputError, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])
Options = TypeVar("Options", bound=Mapping[str, object])


@dataclass(frozen=True)
class Give:
    """How the message about a wrong value ends: "Give ..."."""

    wanted: str


def _one_of(kind: Any) -> Give:
    *others, last = map(repr, get_args(kind))
    return Give(f"{', '.join(others)} or {last}")


def _index(value: Any) -> Any:
    """NumPy's integers count too."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise ValueError(value)
    return os.fsdecode(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _paths(value: Any) -> list[str]:
    return [_path(each) for each in _listed(value)]


class Searched(Protocol):
    """A search's result, or its handle."""

    @property
    def id(self) -> str: ...


def _searches(value: Any) -> list[str | Searched]:
    if not all(isinstance(each, str) or hasattr(each, "folder") for each in _listed(value)):
        raise ValueError(value)
    return _listed(value)


@runtime_checkable
class OptunaSampler(Protocol):
    """An `optuna.samplers.BaseSampler`."""

    def sample_independent(self, study: Any, trial: Any, name: str, distribution: Any, /) -> Any: ...


def _algorithm(value: Any) -> Any:
    if isinstance(value, OptunaSampler) and not isinstance(value, type):
        return value
    return _adapter(str | tuple[str, Mapping[str, Any]]).validate_python(value)


def _points(value: Any) -> list[dict[str, Any]]:
    points = (
        [value] if isinstance(value, Mapping) else list(value) if isinstance(value, Iterable) else [value]
    )
    if not all(isinstance(point, Mapping) and all(isinstance(key, str) for key in point) for point in points):
        raise ValueError(value)
    return [dict(point) for point in points if point]


Backend = Literal["local", "kubernetes"]
EngineName = Literal["embedded", "katib"]
Provider = Literal["gke", "eks", "eks-auto", "aks", "nvidia"]
TrackerName = Literal["mlflow", "tensorboard"]
Score = Literal["best", "last", "mean"]
_Directions = Annotated[dict[str, Literal["minimize", "maximize"]], Field(min_length=1)]

Text = Annotated[str | None, Field(strict=True), Give("text")]
Flag = Annotated[bool | None, Give("True or False")]
Count = Annotated[
    int | None, Field(ge=1, lt=2**31, strict=True), BeforeValidator(_index), Give("a whole number from 1")
]
Size = Annotated[int | None, Field(ge=1, lt=2**31), Give("a whole number from 1")]
Allowance = Annotated[int | None, Field(ge=0, lt=2**31), Give("a whole number from 0")]
Path = Annotated[str | os.PathLike[str] | None, PlainValidator(_path), Give("a path")]
Paths = Annotated[
    str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None,
    PlainValidator(_paths),
    Give("a path or a pattern, or a list of them"),
]
Time = Annotated[
    Duration | None,
    PlainValidator(lambda value: seconds(value)),
    Give("a positive time, such as 90, 90s, 15m, 1h30m or 2d"),
]
Quantity = Annotated[str | float | None, AfterValidator(str), Give('a quantity, such as 4 or "16Gi"')]
Names = Annotated[
    Sequence[str] | None,
    PlainValidator(lambda value: _adapter(list[str]).validate_python(value)),
    Give("a list of names"),
]
Values = Annotated[Mapping[str, Any] | None, AfterValidator(dict), Give("a dict of names and values")]
Pairs = Mapping[str, str | int] | None


class ProfileKeys(TypedDict, total=False):
    """Where work runs. Each may also be a `TUNELINE_*` variable, or a key of a profile in `tuneline.toml`."""

    backend: Annotated[Backend | None, _one_of(Backend)]
    """Whether tasks are processes on this machine, or pods."""
    engine: Annotated[EngineName | None, _one_of(EngineName)]
    """What carries out a search. On a cluster the default is Katib."""
    store: Path
    """A folder or a bucket URL, which holds code, data, logs and results."""
    store_endpoint: Text
    """The URL of an S3-compatible server."""
    store_pod_endpoint: Text
    """The same server, as pods reach it."""
    store_region: Text
    """The bucket's region."""
    store_secret: Text
    """A Secret with the bucket's credentials, for pods."""
    store_claim: Text
    """A ReadWriteMany claim that holds a folder store."""
    checkpoint_claim: Text
    """A ReadWriteMany claim for the checkpoints of tasks on several hosts."""
    context: Text
    """The kubeconfig context."""
    namespace: Text
    """The Kubernetes namespace."""
    image: Text
    """Any Linux image with Python. The default is the public one of this Python's minor version."""
    requirements: Annotated[
        str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None,
        PlainValidator(_paths),
        Give('a list such as ["numpy>=2"], or the path of a requirements.txt, pyproject.toml or uv.lock'),
    ]
    """Packages that pods install, if the image lacks them. Locally they are only checked."""
    package_index: Text
    """The URL of a mirror, from which pods install."""
    package_index_secret: Text
    """A Secret with that mirror's `username` and `password`."""
    provider: Annotated[Provider | None, _one_of(Provider)]
    """Whose node labels select an accelerator."""
    check_accelerator: Flag
    """False lets a task run on a node that only claims its accelerator."""
    queue: Text
    """A Kueue LocalQueue."""
    service_account: Text
    """The service account of tasks."""
    driver_service_account: Text
    """The service account of the driver."""
    node_selector: Annotated[Pairs, PlainValidator(pods.read_selector)]
    """Labels that a pod's node must have. Here and below, a call's entries are added to the profile's."""
    tolerations: Annotated[
        str | Sequence[str | Mapping[str, Any]] | None, PlainValidator(pods.read_tolerations)
    ]
    """Taints that pods put up with, as in `"sku=gpu:NoSchedule"`, or tolerations as a pod spec has them."""
    labels: Annotated[Pairs, PlainValidator(pods.read_labels)]
    """Labels of every Job and pod."""
    annotations: Annotated[Pairs, PlainValidator(pods.read_annotations)]
    """Annotations of every Job and pod."""
    image_pull_secrets: Annotated[str | Sequence[str] | None, PlainValidator(pods.read_names)]
    """Secrets with which nodes pull the image."""
    priority_class: Text
    """The PriorityClass of every pod."""
    disk: Annotated[str | None, PlainValidator(pods.read_disk)]
    """The room that a task needs on its node's disk, for data and checkpoints, such as `"100Gi"`."""
    run_as_user: Annotated[int | Literal["assigned"] | None, PlainValidator(pods.read_user)]
    """The user id of pods. `"assigned"` leaves it to the cluster. On OpenShift neither need be said."""
    pod: Annotated[Mapping[str, Any] | None, PlainValidator(pods.read_patch)]
    """A patch for all else in a pod, such as `{"runtimeClassName": "nvidia"}`."""
    poll_interval: Annotated[float | None, Field(gt=0), Give("a positive number of seconds")]
    """How often a client asks Katib again, besides watching."""
    kfp_host: Text
    """The URL of a Kubeflow Pipelines server."""
    kfp_namespace: Text
    """Your namespace on that server."""
    kfp_timezone: Text
    """The time zone in which that server reads a cron expression."""
    dashboard: Text
    """The URL of Kubeflow's dashboard, for links."""
    rates: Annotated[Mapping[str, float] | None, Give('prices by the hour, such as {"gpu-l4": 0.7}')]
    """What each accelerator costs an hour."""
    trackers: Annotated[
        TrackerName | Sequence[TrackerName] | None,
        PlainValidator(lambda value: _adapter(list[TrackerName]).validate_python(_listed(value))),
        Give('a list of "mlflow" and "tensorboard"'),
    ]
    """Experiment trackers that record each search as it runs. Their own variables say where."""
    notify: Text
    """The URL of a webhook to tell what happens. It is a credential, so no profile or store holds it."""
    notify_secret: Text
    """A Secret with that URL as `TUNELINE_NOTIFY`, for pods."""
    include: Paths
    """Paths or patterns to add to the snapshot, though git ignores them. One after a `!` is left out."""
    env_file: Path
    """A file of NAME=value lines for local tasks. The values are never stored, and logs mask them."""


class SettingsOptions(ProfileKeys, total=False):
    profile: Text
    """A profile in `tuneline.toml`."""


class RunOptions(SettingsOptions, total=False):
    """How each task runs."""

    accelerator: Text
    """Such as `gpu-l4` or `tpu-v5e-2x2`; `tuneline accelerators` lists them."""
    spot: Flag
    """Use spot capacity."""
    env: Values
    """Variables for the task. They are stored, so a credential is refused."""
    task_timeout: Time
    """Fail an attempt that runs longer."""
    retries: Allowance
    """Extra attempts for a task that fails. Pre-emption costs none."""
    cpu: Quantity
    """The CPU request of a pod."""
    memory: Quantity
    """The memory of a pod."""
    secrets: Names
    """Secrets whose keys become variables in a pod."""
    volumes: Annotated[Mapping[str, str] | None, Give('paths and claims, such as {"/data": "my-claim"}')]
    """Claims to mount in a pod."""
    hosts: Size
    """Run each task on this many hosts."""
    min_hosts: Size
    """Go on with as few as this many of them."""
    slices: Size
    """Run each task on this many TPU slices."""
    pathways: Flag
    """Drive the slices from one process, with Pathways on GKE."""
    reuse_workers: Flag
    """Keep the process, and what it has imported and compiled, from one task to the next."""
    tasks_per_pod: Size
    """Run this many short tasks in each pod."""
    pack: Size
    """Run this many trials of a pure JAX function as one program."""
    code_dir: Path
    """The folder to snapshot and run in."""
    code: Text
    """The hash of a snapshot that the store has; or "" to run in this folder, with none."""
    id: Text
    """Makes the submission safe to repeat: the same id attaches, and other inputs under it are refused."""
    lease: Time
    """Stop the work if nobody has waited for it for this long."""


class ManyOptions(RunOptions, total=False):
    """What batches and searches share."""

    max_concurrent: Count
    """How many tasks run at once. Locally the default is one for each core, or each GPU."""


class BatchOptions(ManyOptions, total=False):
    """The options of `run_async_map`."""

    name: Text
    """A name to find the batch by."""
    fail_fast: Flag
    """Start nothing new after a failure."""
    canary: Flag
    """The other tasks wait for task 0 to succeed. It is on for commands, and off for functions."""


class ScoreOptions(TypedDict, total=False):
    """How the objective is read."""

    score: Annotated[Score | None, _one_of(Score)]
    """Which of the objective's values counts. The default is its best."""
    metric_pattern: Text
    """A regular expression that finds the objective in a printed line, in place of tuneline's own rules."""


class ObjectiveOptions(ScoreOptions, total=False):
    minimize: Text
    """The metric whose lowest value wins."""
    maximize: Text
    """The metric whose highest value wins."""


class MapOptions(BatchOptions, ObjectiveOptions, total=False):
    """The options of `map`."""


class SubmitOptions(ManyOptions, ScoreOptions, total=False):
    """What may be said beside an Experiment."""

    objectives: Annotated[
        Mapping[str, str] | None,
        PlainValidator(lambda value: _adapter(_Directions).validate_python(value)),
        Give('metrics and their directions, such as {"accuracy": "maximize", "seconds": "minimize"}'),
    ]
    """Several metrics to trade against each other. The winner is the best of the front on the first."""
    constraints: Annotated[
        str | Sequence[str] | None,
        PlainValidator(lambda value: _adapter(list[str]).validate_python(_listed(value))),
        Give('a list of bounds on metrics, such as ["megabytes <= 50"]'),
    ]
    """Bounds on metrics, which a trial must keep to win."""
    warm_start: Annotated[
        str | Searched | Sequence[str | Searched] | None,
        PlainValidator(_searches),
        Give("an earlier search's id or Result, or a list of them"),
    ]
    """Earlier searches to learn from. Their values guide this one, and are never among its results."""
    fixed: Values
    """Parameters that the trainer gets in every trial."""
    initial: Annotated[
        Mapping[str, Any] | Iterable[Mapping[str, Any]] | None,
        PlainValidator(_points),
        Give("a dict of parameters, or a list of them"),
    ]
    """Points to try first."""
    trial_steps: Count
    """The steps of a full training. It turns on halving: most trials are paused long before."""
    min_trial_steps: Count
    """The step at which trials are first compared."""
    max_total_steps: Count
    """A budget: the steps that all trials together may run."""
    max_duration: Time
    """A budget: end the search after this long, with the best so far."""
    finish_running: Flag
    """Let running trials finish when the goal is reached, or too many have failed."""


class SearchOptions(ObjectiveOptions, total=False):
    """What an Experiment says itself."""

    algorithm: Annotated[
        str | tuple[str, Mapping[str, Any]] | OptunaSampler | None,
        PlainValidator(_algorithm),
        Give('a name, a pair such as ("cmaes", {"sigma": 0.2}), or an Optuna sampler such as TPESampler()'),
    ]
    """The default is `auto`; on Katib, `tpe`."""
    seed: Annotated[int | None, Field(ge=0, lt=2**32), Give(f"a whole number from 0 to {2**32 - 1}")]
    """Makes the search repeatable."""
    early_stopping: Annotated[
        bool | Literal["medianstop"] | Mapping[str, int] | None,
        Give('True, or the settings of median stopping, such as {"start_step": 2}'),
    ]
    """Stop a trial that is behind the median of the finished ones."""
    max_trials: Count
    """A budget: how many trials are started."""
    max_failed_trials: Allowance
    """Fail the search once this many trials have failed."""
    goal: Annotated[FiniteFloat | None, Give("a number")]
    """End the search once a trial has reached this value."""


class TuneAsyncOptions(SubmitOptions, SearchOptions, total=False):
    """The options of `tune_async`."""

    name: Text
    """A name to find the search by."""
    experiment: Annotated[Any, Give("an Experiment")]
    """A Katib Experiment, a file or a template's name, in place of the space, objective and algorithm."""


class TuneOptions(TuneAsyncOptions, total=False):
    """The options of `tune`."""

    timeout: Annotated[Duration | None, Give("a time, such as 90, 90s, 15m, 1h30m or 2d")]
    """Stop waiting after this long. The search goes on."""


def parse(kind: type[Options], given: Mapping[str, object]) -> Options:
    """The options that are given, each in its plainest form. Raises `InputError` with every fault."""
    hints, parsed, faults = kind.__annotations__, {}, []
    for name, value in given.items():
        if name not in hints:
            faults.append(f"Unknown option {name!r}.{did_you_mean(str(name), hints)}")
        elif value is not None:
            try:
                parsed[name] = _adapter(hints[name]).validate_python(value)
            except ValidationError as error:
                faults.append(f"{name} is {without_credentials(value)!r:.200}. {_fix(hints[name], error)}")
    if faults:
        raise InputError(masked("\n".join(faults)))
    return cast(Options, parsed)


def _fix(hint: Any, error: ValidationError) -> str:
    """What the option's `Give` says; without one, its validator's own words."""
    last = hint.__metadata__[-1]
    words = f"Give {last.wanted}" if isinstance(last, Give) else str(error.errors()[0]["ctx"]["error"])
    return words if words.endswith((".", "?")) else f"{words}."


def only(kind: type[Options], options: Mapping[str, object]) -> Options:
    """Those among some parsed options that are of one kind."""
    return cast(Options, {name: value for name, value in options.items() if name in kind.__annotations__})


def listing(kind: type[Mapping[str, object]]) -> Callable[[F], F]:
    """Name a function's options in its signature, where `help` and a notebook's completion look."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        named = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
            for name in reversed(kind.__annotations__)
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*own, *named, rest])  # type: ignore[attr-defined]
        return function

    return decorate


@functools.cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    """One for each type, built on first use: a call gives few of the options."""
    return TypeAdapter(hint)
