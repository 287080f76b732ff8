from pathlib import Path
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import printable
from tensorve.io import write


def command(
    model: options.ModelArgument,
    output: Annotated[
        Path,
        typer.Argument(
            metavar="OUTPUT", help="A .bif, .xmlbif, .net or .uai file, with or without .gz.", show_default=False
        ),
    ],
) -> None:
    """Save a model in another format, with every value exact."""
    network = options.load_model(model)
    write(network, output)
    print(printable(f"Wrote {output}: {network!r}"))
