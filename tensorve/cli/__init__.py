"""The command line. Each module of `commands` holds one command, a function called `command`."""

import importlib
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from contract.errors import Error
from tensorve.cli import commands
from tensorve.cli.display import report


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0, with 1 after one of our errors, or with 2 after a mistake in the options."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Exact inference in discrete Bayesian networks and Markov random fields.")(lambda: None)
    # Loading only the command that is asked for keeps the start short.
    for name in arguments[:1] if arguments and arguments[0] in names else names:
        app.command(name.replace("_", "-"))(importlib.import_module(f"{commands.__name__}.{name}").command)
    # An exit, unlike the default action, lets a half-written file be removed.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: report(f"Note: {message}")
            app(arguments, prog_name="tensorve")
    except Error as error:
        sys.exit(f"Error: {error}")
    except MemoryError:
        sys.exit("Error: The machine ran out of memory. Set a lower --memory-limit.")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, usual)
