"""The command line. Each module of `commands` holds one, called `command`."""

import errno
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import click

from tensorve.cli import commands
from tensorve.cli.display import report
from tensorve.errors import Error, suggest


class _Commands(click.Group):
    """Loads only the command that is asked for, which keeps the start short."""

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            # Left to the interpreter's exit, a failure to write would be reported as a crash.
            sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(file.stem for file in Path(commands.__path__[0]).glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self.list_commands(ctx):
            ctx.fail(f"There is no command {cmd_name!r}. {suggest(cmd_name, self.list_commands(ctx))}")
        return importlib.import_module(f"{commands.__name__}.{cmd_name}").command


@click.group(cls=_Commands, context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120})
@click.version_option(package_name="tensorve")
def _tensorve() -> None:
    """Exact inference in discrete Bayesian networks and Markov random fields.

    Each command takes a MODEL: a model file, or one of the examples asia, sprinkler, chain, grid and random.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 1 after one of our errors, or with 2 after a mistake in the options."""
    # An exit, unlike the default action, lets a half-written file be removed.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: report(f"Note: {message}")
            _tensorve(arguments, prog_name="tensorve")
    except Error as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: The machine ran out of memory. Set a lower --memory-limit.")
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if error.errno == errno.EPIPE else f"Error: Cannot write the output: {error.strerror}.")
    finally:
        signal.signal(signal.SIGTERM, usual)
