"""The `tuneline` command. A command's module loads only when it is needed."""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from tuneline import __version__
from tuneline.cli.common import fail
from tuneline.errors import TunelineError
from tuneline.own_files import mark_own

# Command, and the module whose `<command>_command` it is.
_COMMANDS = {
    "demo": "pipeline_commands",
    "render": "experiment_commands",
    "lint": "experiment_commands",
    "migrate": "experiment_commands",
    "tune": "tune_command",
    "map": "map_command",
    "list": "run_commands",
    "status": "run_commands",
    "wait": "run_commands",
    "resume": "run_commands",
    "logs": "run_commands",
    "report": "report_command",
    "cancel": "run_commands",
    "delete": "run_commands",
    "gc": "gc_command",
    "pipeline": "pipeline_commands",
    "schedule": "schedule_commands",
    "models": "model_commands",
    "init": "cluster_commands",
    "doctor": "cluster_commands",
    "accelerators": "cluster_commands",
    "pool": "cluster_commands",
    "templates": "experiment_commands",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"tuneline.cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command


@click.group("tuneline", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def root() -> None:
    """Tune, train and retrain models, on this machine or on Kubernetes."""


def main() -> NoReturn:
    # Most commands spend their time importing, and collecting what that makes would add a fifth.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    as_json = "--json" in (arguments[: arguments.index("--")] if "--" in arguments else arguments)
    try:
        code = root.main(arguments, prog_name="tuneline", standalone_mode=False)
        sys.stdout.flush()
        mark_own(1)  # As in `> results.csv`.
    except TunelineError as error:
        fail(error.reason, str(error), error.exit_code, as_json)
    except click.ClickException as error:
        if as_json:
            fail("Usage", error.format_message(), 2, as_json)
        error.show()
        sys.exit(2)
    except (KeyboardInterrupt, click.Abort):
        fail("Interrupted", "Interrupted.", 130, as_json)
    except BrokenPipeError:
        os._exit(141)  # As any program in a pipe does; a normal exit would complain while flushing.
    except UnicodeEncodeError as error:
        text = f"{error.object[:200]!a} cannot be written as {error.encoding}"
        fail("Encoding", f"{text}. Set PYTHONUTF8=1, or use names that are valid UTF-8.", 2, as_json)
    except OSError as error:
        fail("OSError", f"{error.strerror or error}: {error.filename or 'check the path'}", 2, as_json)
    sys.exit(code if isinstance(code, int) else 0)
