import warnings
from pathlib import Path
from typing import Annotated

import typer

from tensorve.cli import options
from tensorve.cli.cases import DelimiterOption, EncodingOption, TableArgument, report_reading
from tensorve.cli.display import print_json, printable, report
from tensorve.errors import EvidenceError, FormatError, ImpossibleEvidenceError, ModelError
from tensorve.io import write
from tensorve.io.formats import WRITABLE
from tensorve.io.frames import fold_name, match_columns
from tensorve.model import BayesianNetwork
from tensorve.text import plural

_SHOWN = 8
_AS_OPTIONS = {"impossible='skip'": "--skip-impossible", "keep_zeros=True": "--keep-zeros"}


def command(
    model: options.ModelArgument,
    table: TableArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The fitted model: .bif, .net, .xmlbif or .uai.")
    ],
    weights: Annotated[
        str | None, typer.Option("--weights", metavar="COLUMN", help="How often each row counts.")
    ] = None,
    prior: Annotated[float, typer.Option("--prior", min=0, help="The pseudo-count added to every entry.")] = 0.0,
    fixed: Annotated[
        list[str] | None, typer.Option("--fixed", metavar="NAME", help="A table to leave as it is. Repeat it.")
    ] = None,
    keep_zeros: Annotated[bool, typer.Option("--keep-zeros", help="Hold the zeros of the model's tables.")] = False,
    skip_impossible: Annotated[
        bool, typer.Option("--skip-impossible", help="Leave out rows that fixed tables or kept zeros rule out.")
    ] = False,
    max_iterations: Annotated[int, typer.Option("--max-iterations", min=1)] = 100,
    tolerance: Annotated[
        float, typer.Option("--tolerance", min=0, help="Stop when an iteration gains less log-likelihood a row.")
    ] = 1e-6,
    seed: Annotated[int, typer.Option("--seed", min=0, help="Separates the states of hidden variables.")] = 0,
    delimiter: DelimiterOption = None,
    encoding: EncodingOption = "utf-8",
    as_json: options.JsonOption = False,
    memory_limit: options.MemoryLimitOption = None,
    max_operations: options.MaxOperationsOption = None,
) -> None:
    """Learn the tables of a Bayesian network from a table of cases, by EM."""
    from tensorve.io.tables import open_table, read_cases
    from tensorve.learning import fit

    network = options.load_model(model)
    if not isinstance(network, BayesianNetwork):
        raise ModelError(f"{model} is a Markov network, whose tables do not follow from counts. Give a Bayesian one.")
    _check_output(output)
    limit = None if memory_limit is None else options.read_size(memory_limit)
    with open_table(table, network, delimiter=delimiter, encoding=encoding) as reader:
        codes, numbers = read_cases(reader, network, weights)
    if not len(codes):
        raise EvidenceError(f"{table} has a header but no rows. Give at least one case.")
    positions = match_columns(network, reader.schema.names, network.variables)
    used = [i for i, name in enumerate(reader.schema.names) if weights and fold_name(name) == fold_name(weights)]
    report_reading(reader, [*positions.values(), *used])
    if hidden := [name for name in network.variables if name not in positions]:
        more = f" and {len(hidden) - _SHOWN:,} more" if len(hidden) > _SHOWN else ""
        report(f"Variables with no column, fitted as hidden: {', '.join(map(repr, hidden[:_SHOWN]))}{more}.")

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: report(f"Warning: {_for_the_shell(message)}")
        try:
            result = fit(
                network,
                codes,
                weights=numbers,
                prior=prior,
                fixed=fixed or (),
                max_iterations=max_iterations,
                tolerance=tolerance,
                seed=seed,
                keep_zeros=keep_zeros,
                impossible="skip" if skip_impossible else "raise",
                memory_limit=limit,
                max_operations=max_operations,
            )
        except ImpossibleEvidenceError as error:
            raise ImpossibleEvidenceError(_for_the_shell(error)) from None
        write(result.model, output)

    history, skipped = [float(value) for value in result.log_likelihoods], len(result.skipped)
    if skipped:
        report(
            f"Left out {plural(skipped, 'impossible row')}. The first is at {reader.locate(int(result.skipped[0]))}."
        )
    if not result.converged:
        report(f"The fit has not converged. Raise --max-iterations, or go on from {output}.")
    if as_json:
        summary = {"rows": len(codes) - skipped, "skipped": skipped, "converged": bool(result.converged)}
        print_json({**summary, "log_likelihoods": history})
    else:
        done = f"Fitted {plural(len(codes) - skipped, 'row')} in {plural(len(history), 'iteration')}"
        print(printable(f"{done}, to a log-likelihood of {history[-1]:.6f}. Wrote {output}."))


def _check_output(path: Path) -> None:
    """A long fit should not end in a mistake that could be seen at its start."""
    if not path.name.lower().removesuffix(".gz").endswith(WRITABLE):
        raise FormatError(f"{path}: the name gives no format that can be written. End it in {', '.join(WRITABLE)}.")
    if not path.parent.is_dir():
        raise FormatError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")


def _for_the_shell(message: object) -> str:
    text = str(message)
    for argument, option in _AS_OPTIONS.items():
        text = text.replace(argument, option)
    return text.replace(" of the data (", " of the data (counting from 0 below the header: ")
