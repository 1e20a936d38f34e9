"""A search as TensorBoard's event files, in a folder or a bucket. Each write adds one whole file."""

import io
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from tuneline.jobs.tracking import LOGDIR
from tuneline.layout import RunFolder
from tuneline.records import RunStatus, TaskStatus
from tuneline.store import Store
from tuneline.trackers.base import Point, best_points


class TensorBoardJournal:
    def __init__(self, folder: RunFolder) -> None:
        store, self._prefix = folder.store, f"{folder.prefix}/tensorboard"
        if logdir := os.environ.get(LOGDIR):
            # With the time, since an id may be used again once it is deleted.
            store = Store(logdir, endpoint=store.endpoint, region=store.region)
            self._prefix = f"{folder.id}-{folder.run().created:.0f}"
        self._store = store
        self._written: dict[str, set[bytes]] = {}

    def write_trial(self, trial: TaskStatus, points: list[Point]) -> None:
        name = f"{self._prefix}/{trial.name}"
        plain = {key: _plain(value) for key, value in trial.params.items()}
        hparams = hparams_pb(plain, trial_id=name, start_time_secs=1)
        self._add(name, [Event(wall_time=trial.started or 0, summary=hparams), *map(_scalar, points)])

    def write_search(self, status: RunStatus) -> None:
        events = list(map(_scalar, best_points(status)))
        if status.state.final and (best := status.best_task):
            text = text_pb(
                "winner", f"    {best.name}: {json.dumps(best.params)}"
            )  # Indented, so not Markdown.
            events.append(Event(wall_time=status.finished or 0, step=len(status.tasks), summary=text))
        self._add(f"{self._prefix}/search", events)

    def _add(self, prefix: str, events: list[Any]) -> None:
        if prefix not in self._written:
            self._written[prefix] = self._read(prefix)
        written = self._written[prefix]
        if new := {key: event for event in events if (key := _identity(event)) not in written}:
            writer = RecordWriter(data := io.BytesIO())
            for event in new.values():
                writer.write(event.SerializeToString())
            self._store.put(f"{prefix}/events.out.tfevents.{len(written):010}.tuneline", data.getvalue())
            written |= new.keys()

    def _read(self, prefix: str) -> set[bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            self._store.download_tree(prefix, Path(scratch))
            loaders = [LegacyEventFileLoader(str(file)) for file in Path(scratch).iterdir()]
            return {_identity(event) for loader in loaders for event in loader.Load()}


def _scalar(point: Point) -> Any:
    name, step, value, time = point
    return Event(
        wall_time=time, step=step, summary=Summary(value=[Summary.Value(tag=name, simple_value=value)])
    )


def _identity(event: Any) -> bytes:
    """A trial's parameters never change, though their bytes may."""
    value = event.summary.value[0]
    content = b"" if value.metadata.plugin_data.plugin_name == "hparams" else value.SerializeToString()
    return b"%d %b" % (event.step, content)


def _plain(value: Any) -> Any:
    return value if isinstance(value, bool | int | float | str) else json.dumps(value)
