"""How anything stands or ends: an attempt, a pod, a task or a whole run."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from tuneline.errors import TunelineError


class State(StrEnum):
    """How a run or a task stands. Later releases add reasons, but no states."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    EARLY_STOPPED = "EARLY_STOPPED"
    SKIPPED = "SKIPPED"

    @property
    def final(self) -> bool:
        return self not in (State.PENDING, State.RUNNING)


class Reason(StrEnum):
    """Why. A reason is equal to its text, which is what the store and `--json` hold."""

    # How an attempt ends.
    EXCEPTION = "Exception"
    EXIT_CODE = "ExitCode"
    CRASHED = "Crashed"
    KILLED = "Killed"
    OUT_OF_MEMORY = "OutOfMemory"
    TIMEOUT = "Timeout"
    NO_METRIC = "NoMetric"
    NON_FINITE_METRIC = "NonFiniteMetric"
    EARLY_STOPPED = "EarlyStopped"
    PAUSED = "Paused"
    PREEMPTED = "Preempted"
    LOST = "Lost"
    RESTARTED = "Restarted"
    EVICTED = "Evicted"
    TOO_MANY_RESTARTS = "TooManyRestarts"
    NOT_STARTED = "NotStarted"

    # Why it cannot run.
    CANNOT_START = "CannotStart"
    CODE_MISSING = "CodeMissing"
    COMMAND_NOT_FOUND = "CommandNotFound"
    DATA_CHANGED = "DataChanged"
    ENVIRONMENT_FAILED = "EnvironmentFailed"
    IMAGE_WITHOUT_TUNELINE = "ImageWithoutTuneline"
    NO_ACCELERATOR = "NoAccelerator"
    PYTHON_MISMATCH = "PythonMismatch"
    RUNNER_FAILED = "RunnerFailed"

    # How a run ends.
    MAX_TRIALS_REACHED = "MaxTrialsReached"
    MAX_STEPS_REACHED = "MaxStepsReached"
    MAX_DURATION_REACHED = "MaxDurationReached"
    GOAL_REACHED = "GoalReached"
    FALSE_GOAL = "FalseGoal"
    SEARCH_EXHAUSTED = "SearchExhausted"
    SAMPLER_FAILED = "SamplerFailed"
    TOO_MANY_FAILURES = "TooManyFailures"
    NO_USABLE_TRIAL = "NoUsableTrial"
    NO_FEASIBLE_TRIAL = "NoFeasibleTrial"
    CANARY_FAILED = "CanaryFailed"
    TASKS_FAILED = "TasksFailed"
    CANCELLED = "Cancelled"
    DELETED = "Deleted"
    LEASE_LAPSED = "LeaseLapsed"

    # Why a pod waits.
    UNSCHEDULABLE = "Unschedulable"
    QUEUED = "Queued"
    QUOTA_EXCEEDED = "QuotaExceeded"
    POD_REFUSED = "PodRefused"
    IMAGE_PULL = "ImagePull"
    CRASH_LOOP = "CrashLoop"
    MISSING_SECRET = "MissingSecret"
    MISSING_CONFIG_MAP = "MissingConfigMap"
    MISSING_CLAIM = "MissingClaim"
    MISSING_QUEUE = "MissingQueue"
    MISSING_SERVICE_ACCOUNT = "MissingServiceAccount"
    FAILED_MOUNT = "FailedMount"
    FAILED_ATTACH_VOLUME = "FailedAttachVolume"
    FAILED_CREATE_POD_SAND_BOX = "FailedCreatePodSandBox"
    WAITING_FOR_GPU = "WaitingForGpu"
    JOB_SET_FAILED = "JobSetFailed"

    # Why a running task gets nowhere.
    STOPPED = "Stopped"
    SILENT = "Silent"

    # The driver.
    DRIVER_FAILED = "DriverFailed"
    DRIVER_RESTARTING = "DriverRestarting"
    DRIVER_STOPPED = "DriverStopped"

    # The store.
    UNREADABLE = "Unreadable"

    # Katib.
    COLLECTOR_FAILED = "CollectorFailed"
    KATIB_DOWN = "KatibDown"
    NO_POD = "NoPod"
    NOT_SENT = "NotSent"
    RENDER_ERROR = "RenderError"
    SEARCH_STALLED = "SearchStalled"
    SUGGESTION_FAILED = "SuggestionFailed"
    SUGGESTION_PENDING = "SuggestionPending"
    TRIAL_FAILED = "TrialFailed"
    TRIAL_REFUSED = "TrialRefused"
    TRIAL_UNJUDGED = "TrialUnjudged"

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """Keep the code of an exception, or a reason that a later release stored."""
        if not isinstance(value, str):
            return None
        other = str.__new__(cls, value)
        other._name_ = other._value_ = value
        return other

    def __repr__(self) -> str:
        return repr(self.value)


_HOPELESS = (
    Reason.ENVIRONMENT_FAILED,
    Reason.IMAGE_WITHOUT_TUNELINE,
    Reason.MISSING_QUEUE,
    Reason.NO_ACCELERATOR,
)


class Decision(StrEnum):
    """The answer to a report that waits for one."""

    GO_ON = "go on"
    PAUSE = "pause"
    STOP = "stop"


@dataclass(frozen=True)
class Outcome:
    """`PENDING` with a reason is a wait that may end by itself. `message` gives the cause and the fix."""

    state: State
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None

    @classmethod
    def of_error(cls, error: TunelineError, state: State = State.FAILED) -> Self:
        return cls(state, Reason(error.reason), str(error))

    @classmethod
    def of_exit(cls, code: int, last_words: str) -> Self:
        """A process that failed, with the last line that it printed."""
        last = last_words.rpartition("\n")[2]
        message = f"It exited with code {code}" + (f": {last}" if last else ".")
        return cls(State.FAILED, Reason.EXIT_CODE, message, code)

    @property
    def interrupted(self) -> bool:
        """Whether the machine, not the task, ended it. That costs no retry."""
        return self.reason in (Reason.PREEMPTED, Reason.LOST)

    @property
    def hopeless(self) -> bool:
        """Whether another attempt would end the same way, so that none is made."""
        return self.reason in _HOPELESS


PENDING, RUNNING, SUCCEEDED = Outcome(State.PENDING), Outcome(State.RUNNING), Outcome(State.SUCCEEDED)
PAUSED = Outcome(State.PENDING, Reason.PAUSED, "It goes on if it stays among the best.")
EARLY_STOPPED = Outcome(State.EARLY_STOPPED, Reason.EARLY_STOPPED, "It was behind the other trials.")

BUDGET_SPENT = Outcome(State.SUCCEEDED, Reason.MAX_TRIALS_REACHED, "Every trial of the budget has run.")
OUT_OF_TIME = Outcome(State.SUCCEEDED, Reason.MAX_DURATION_REACHED, "The search reached its max_duration.")
CANCELLED = Outcome(State.CANCELLED, Reason.CANCELLED, "It was cancelled.")
LAPSED = Outcome(State.CANCELLED, Reason.LEASE_LAPSED, "The step that started it stopped renewing its lease.")
