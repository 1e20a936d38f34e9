"""The script's `logging` set-up, as plain data and back."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from tuneline.runtime.child.import_hooks import after_import

_added: list[tuple[logging.Logger, logging.Handler]] = []


def read_logging(is_library: Callable[[str], bool], warn: Callable[[str], None]) -> dict[str, Any]:
    """Each logger that was set up, by name. A library makes its handlers again when it is imported."""
    found: dict[str, Any] = {}
    for name, logger in [("", logging.root), *logging.root.manager.loggerDict.copy().items()]:
        if not isinstance(logger, logging.Logger):
            continue
        level = logger.level if logger.level != (logging.NOTSET if name else logging.WARNING) else None
        if is_library(library := name.partition(".")[0]):
            if level is not None:
                found[name] = {"library": library, "level": level}
            continue
        handlers = [each for handler in logger.handlers if (each := _read_handler(handler, warn))]
        if handlers or logger.filters or level is not None or logger.disabled or not logger.propagate:
            fields = {field: getattr(logger, field) for field in ("propagate", "disabled", "filters")}
            found[name] = {"level": logger.level, "handlers": handlers, **fields}
    if logging.root.manager.disable:
        found.setdefault("", {"level": logging.root.level})["silenced"] = logging.root.manager.disable
    return found


def set_logging(loggers: dict[str, Any]) -> None:
    """Add what the task's imports have not set up already. A log file goes to the task's outputs."""
    while _added:
        logger, handler = _added.pop()
        logger.removeHandler(handler)
        handler.close()
    for name, fields in loggers.items():
        after_import(fields.get("library", "logging"), lambda n=name, f=fields: _set_logger(n, f))  # type: ignore[misc]


def _read_handler(handler: logging.Handler, warn: Callable[[str], None]) -> dict[str, Any] | None:
    if isinstance(handler, logging.NullHandler) or type(handler).__module__.startswith("_pytest."):
        return None
    if not isinstance(handler, logging.StreamHandler):
        warn(f"The logging handler {type(handler).__name__} cannot travel. Tasks write to their log instead.")
    fields = {"level": handler.level, "formatter": handler.formatter, "filters": handler.filters}
    return fields | {"target": _target(handler)}


def _target(handler: logging.Handler) -> str:
    if isinstance(handler, logging.FileHandler):
        return os.path.basename(handler.baseFilename)
    return "<stdout>" if getattr(handler, "stream", None) in (sys.stdout, sys.__stdout__) else "<stderr>"


def _set_logger(name: str, fields: dict[str, Any]) -> None:
    logger = logging.getLogger(name)
    logger.setLevel(fields["level"])
    for field in fields.keys() & {"propagate", "disabled", "filters"}:
        setattr(logger, field, fields[field])
    if "silenced" in fields:
        logging.disable(fields["silenced"])
    present = {_target(each) for each in logger.handlers if not isinstance(each, logging.NullHandler)}
    for wanted in fields.get("handlers", []):
        if wanted["target"] not in present:
            handler = _handler(wanted["target"])
            handler.setLevel(wanted["level"])
            handler.formatter, handler.filters = wanted["formatter"], wanted["filters"]
            logger.addHandler(handler)
            _added.append((logger, handler))


def _handler(target: str) -> logging.Handler:
    if stream := {"<stdout>": sys.stdout, "<stderr>": sys.stderr}.get(target):
        return logging.StreamHandler(stream)
    return logging.FileHandler(os.path.join(os.environ["TUNELINE_OUTPUT_DIR"], target), "a", "utf-8", True)
