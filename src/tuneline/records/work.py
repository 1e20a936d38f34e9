"""What a run's tasks run."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tuneline.omissions import Omission
from tuneline.records.base import Model


class DataRef(Model):
    """Where a `Data` argument is: `source` is a key prefix in the store, or a bucket URL."""

    source: str
    file: str | None = None  # The one file below `source`; None for a folder.


class Origin(Model):
    """What a snapshot does not say of the folder that it was taken of. Names are relative to that."""

    folder: str
    left_out: dict[str, Omission] = {}
    empty: list[str] = []  # Folders.


class Program(Model):
    """The user's code, which travels through the store and runs beside tuneline's runner."""

    model_config = ConfigDict(frozen=True)

    params: dict[str, Any] = {}  # Given to every task.
    data: dict[str, DataRef] = {}
    code: str | None = None  # The snapshot's hash.
    cwd: str = "."  # Within the snapshot; absolute if there is none.
    origin: Origin | None = None
    sys_path: list[str] = []


class Function(Program):
    """A pickled function, or a `module:function`."""

    kind: Literal["function"] = "function"
    target: str
    python: str | None = None  # The version that pickled it.
    preload: list[str] = []


class Command(Program):
    """A program and its arguments, with `{name}` placeholders."""

    kind: Literal["command"] = "command"
    command: list[str]
    conditional: list[str] = []  # The parameters that a trial may lack.
    exact: str | None = None  # As YAML, those of `params` that JSON cannot hold, for a file of parameters.


class PodTemplate(Model):
    """The trial that a hand-written Experiment holds. Each task carries it, with its values filled in."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["pod"] = "pod"
    code: str | None = None  # Where it runs locally, as for a `Program`.
    cwd: str = "."
    origin: Origin | None = None


Work = Annotated[Function | Command | PodTemplate, Field(discriminator="kind")]
