import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.display import printable
from tensorve.io import FormatWarning, write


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
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", FormatWarning)
        network = options.load_model(model)
        write(network, output)
    for note in notes:
        print(f"Note: {printable(str(note.message))}", file=sys.stderr)
    print(printable(f"Wrote {output}: {network!r}"))
