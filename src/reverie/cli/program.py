"""The entry point. It runs a command, and turns any failure into an exit status and one line of error."""

import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

import typer

from reverie import ReverieError, ReverieWarning
from reverie.cli.app import build
from reverie.cli.terminal import notify

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141
# Nearly every object made at start-up stays alive, and by default Python would scan them for garbage many times.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
# Usage errors quote unexpected arguments, and a misplaced or unquoted connection string may hold a password.
_PASSWORD = re.compile(r"(?<=://)\S*(?=@)|(?:(?<=password=)|(?<=pwd=)).*", re.IGNORECASE)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    if arguments is None:  # Run as a program, and not called from other code.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # Skips the final collection, since the process is about to end.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", ReverieWarning)
            warnings.showwarning = lambda message, *_, **__: notify("warning", str(message))
            status = _run([*(sys.argv[1:] if arguments is None else arguments)])
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_unwritten_output()
        return _PIPE_CLOSED
    except OSError as error:
        _drop_unwritten_output()
        notify("error", str(error))
        return 1
    return status


def _run(arguments: list[str]) -> int:
    """Parse `arguments`, run the command that they name, and return its exit status."""
    # Typer's own `main` is not used: it prints panels for errors and expands wildcards in texts on Windows.
    command = build(only=arguments[0] if arguments else None)
    try:
        with command.make_context("reverie", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        where = getattr(error, "ctx", None)
        hint = f" (see '{where.command_path} --help')" if where else ""
        message = _PASSWORD.sub("***", error.format_message())
        notify("error", message.replace(": Value error, ", ": ").removesuffix(".") + hint)
        return error.exit_code
    except ReverieError as error:
        notify("error", str(error))
        return 1
    return 0


def _drop_unwritten_output() -> None:
    """Discard standard output if it cannot be flushed. Otherwise Python would report the failure again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
