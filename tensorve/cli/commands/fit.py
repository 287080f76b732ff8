import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import click

from tensorve.cli import cases, options
from tensorve.cli.cases import report_reading
from tensorve.cli.display import print_json, printable, report
from tensorve.errors import EvidenceError, ImpossibleEvidenceError, ModelError
from tensorve.io import write
from tensorve.io.formats import check_writable
from tensorve.model import BayesianNetwork
from tensorve.text import plural, some


@click.command()
@options.model
@cases.table
@options.output("The fitted model: .bif, .net, .xdsl, .xmlbif or .uai.", required=True)
@click.option(
    "--states", multiple=True, metavar="NAME=3", help="With edges: a hidden variable's number of states, or NAME=a,b,c."
)
@click.option("--weights", metavar="COLUMN", help="How often each row counts.")
@click.option("--prior", type=click.FloatRange(0), default=0.0, help="The pseudo-count added to every entry.")
@click.option("--experience", type=click.FloatRange(0), help="The cases that each row of MODEL counts as. Zeros stay.")
@click.option("--fixed", multiple=True, metavar="NAME", help="A table to leave as it is. Repeat it.")
@click.option("--keep-zeros", is_flag=True, help="Hold the zeros of the model's tables.")
@click.option("--skip-impossible", is_flag=True, help="Leave out rows that fixed tables or kept zeros rule out.")
@click.option("--max-iterations", type=click.IntRange(1), default=100, show_default=True)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=1e-6,
    help="Stop when an iteration gains less log-likelihood a row.",
)
@click.option(
    "--restarts", type=click.IntRange(0), help="More fits of hidden variables. By default 0, or 7 with edges."
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Separates the states of hidden variables.")
@options.as_json
@options.memory_limit
@options.threads
@options.max_operations
def command(
    model: Any,
    table: Path,
    output: Path,
    states: tuple[str, ...],
    weights: str | None,
    skip_impossible: bool,
    delimiter: str | None,
    encoding: str,
    ignore: tuple[str, ...],
    real_gaps: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Learn the tables of a Bayesian network from cases, by EM.

    MODEL may be a list of edges, such as 'Rain->Wet, Sprinkler->Wet'. TABLE is a .csv, .tsv or .parquet file.
    """
    from tensorve.io.tables import open_table, read_cases
    from tensorve.learning import fit
    from tensorve.learning.conflicts import LiftedZerosWarning, RuledOutError
    from tensorve.learning.structure import bare_network, flat_network, restarts_for_edges

    if not isinstance(model, BayesianNetwork | list):
        raise ModelError("This is a Markov network, whose tables do not follow from counts. Give a Bayesian one.")
    check_writable(output)
    if isinstance(model, list):
        settings["restarts"] = restarts_for_edges(settings["restarts"], settings["experience"])
        with open_table(table, bare := bare_network(model), delimiter=delimiter, encoding=encoding) as reader:
            frames = chain([reader.schema.empty_table()], (batch.table for batch in reader.batches()))
            model = flat_network(bare, frames, dict(map(_read_states, states)), real_gaps)
        for name, labels in model.states.items():
            report(f"{name} has the states {some(labels, 20)}.")
    elif states:
        raise click.UsageError("--states goes with a list of edges. A model has its own.")
    with open_table(table, model, delimiter=delimiter, encoding=encoding) as reader:
        codes, numbers, positions, weight_position = read_cases(reader, model, weights, ignore, real_gaps)
    if not len(codes):
        raise EvidenceError(f"{table} has a header but no rows. Give at least one case.")
    report_reading(reader, [*positions.values(), *([] if weight_position is None else [weight_position])])
    if hidden := [name for name in model.variables if name not in positions]:
        report(f"Variables with no column, fitted as hidden: {some(hidden)}.")

    def located(rows: Any) -> str:
        return f"{plural(len(rows), 'row')} ({'the first ' * (len(rows) > 1)}at {reader.locate(int(rows[0]))})"

    def show(message: object, *_: Any, **__: Any) -> None:
        if isinstance(message, LiftedZerosWarning):
            message = message.worded(located(message.rows), "--keep-zeros")
        report(f"Note: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            result = fit(model, codes, weights=numbers, impossible="skip" if skip_impossible else "raise", **settings)
        except RuledOutError as error:
            raise ImpossibleEvidenceError(error.worded(located(error.rows), "--skip-impossible")) from None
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


def _read_states(text: str) -> tuple[str, Any]:
    name, _, listed = (part.strip() for part in text.partition("="))
    if not listed:
        raise click.UsageError(f"Cannot read --states {text!r}. Write NAME=3 or NAME=low,high.")
    return name, int(listed) if listed.isdecimal() and len(listed) < 7 else [own.strip() for own in listed.split(",")]
