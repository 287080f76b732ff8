from pathlib import Path

import click

from tensorve.cli import options
from tensorve.cli.display import printable
from tensorve.io import write
from tensorve.model import Model


@click.command()
@options.model
@click.argument("output", type=options.FILE)
def command(model: Model, output: Path) -> None:
    """Save a model as OUTPUT, with every value exact.

    OUTPUT is a .bif, .xmlbif, .net, .xdsl or .uai file, with or without .gz.
    """
    write(model, output)
    print(printable(f"Wrote {output}, with {len(model.variables):,} variables."))
