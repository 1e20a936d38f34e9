"""What the store holds: versioned JSON that can be read without running anyone's code."""

from tuneline.outcomes import State
from tuneline.records.assignments import Answer, Assignment, Collector, Gate, Inputs, Task, TaskInput
from tuneline.records.attempts import Attempt, Event, Events, Interim, Measurements, Rank, Series, Strategy
from tuneline.records.base import FORMAT, Marker, Model, Record
from tuneline.records.objectives import Constraint, Objective
from tuneline.records.status import FailureGroup, RunStatus, TaskStatus
from tuneline.records.submitted import Reopening, Run, TaskOptions
from tuneline.records.work import Command, DataRef, Function, Origin, PodTemplate, Program, Work

__all__ = [
    "FORMAT",
    "Answer",
    "Assignment",
    "Attempt",
    "Collector",
    "Command",
    "Constraint",
    "DataRef",
    "Event",
    "Events",
    "FailureGroup",
    "Function",
    "Gate",
    "Inputs",
    "Interim",
    "Marker",
    "Measurements",
    "Model",
    "Objective",
    "Origin",
    "PodTemplate",
    "Program",
    "Rank",
    "Record",
    "Reopening",
    "Run",
    "RunStatus",
    "Series",
    "State",
    "Strategy",
    "Task",
    "TaskInput",
    "TaskOptions",
    "TaskStatus",
    "Work",
]
