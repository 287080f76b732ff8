"""Models, factors and posteriors as HTML for notebooks. Large ones are cut short, and users' names stay text."""

from __future__ import annotations

import html
import itertools
from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

from contract import is_traced, readable_count
from tensorve.inference.posterior import Posterior, first_step, on_host
from tensorve.model import BayesianNetwork, Factor, InfluenceDiagram, Model
from tensorve.model.factor import axis_labels
from tensorve.text import plain, plural

_ROWS, _COLUMNS, _CHARACTERS = 40, 12, 60
_MOST_BUILT_CELLS = 1 << 20
# No text or background colour is set, so that light and dark themes both work.
_BLUE = "66,133,214"
_LEFT = "text-align:left;vertical-align:top"


def html_of(value: Any) -> str:
    if isinstance(value, InfluenceDiagram):
        return _diagram_html(value)
    show: Any = model_html if isinstance(value, Model) else factor_html if isinstance(value, Factor) else posterior_html
    return show(value)


def _diagram_html(diagram: InfluenceDiagram) -> str:
    nodes = [
        (name, "decision" if name in diagram.decisions else "chance", labels, diagram.parents[name])
        for name, labels in diagram.states.items()
    ] + [(str(factor.name), "utility", (), factor.variables) for factor in diagram.utilities]
    rows = [
        _cell(_text(name), "th") + _cell(kind) + _cell(_some(labels)) + _cell(_some(parents))
        for name, kind, labels, parents in nodes[:_ROWS]
    ]
    header = _header(["Node", "Kind", "States", "Parents"])
    return _table("<b>Influence diagram</b>", header, rows, _more(len(nodes) - _ROWS, "node"))


def model_html(model: Model) -> str:
    """A table of the variables, with their states and their parents or neighbours."""
    shown = model.variables[:_ROWS]
    if isinstance(model, BayesianNetwork):
        kind, column, related = "Bayesian network", "Parents", {name: list(model.parents[name]) for name in shown}
    else:
        kind, column, related = "Markov network", "Neighbours", {name: [] for name in shown}
        for factor in model.factors:
            for name in related.keys() & factor.variables:
                related[name] += [other for other in factor.variables if other != name]
    rows = [
        _cell(_text(name), "th") + _cell(_some(model.states[name])) + _cell(_some(list(dict.fromkeys(related[name]))))
        for name in shown
    ]
    counts = f"{plural(len(model.variables), 'variable')}, {plural(len(model.factors), 'factor')}"
    note = _more(len(model.variables) - len(shown), "variable")
    return _table(f"<b>{kind}</b>: {counts}", _header(["Variable", "States", column]), rows, note)


def factor_html(factor: Factor, states: Any = None) -> str:
    """A column per state of the last variable, and a row per state of the others.

    `states` is a model or a mapping that gives the labels. Without it they are "0", "1", ...
    """
    name = "" if factor.name is None else f" {_text(factor.name)}"
    title = f"<b>Factor{name}</b> over ({_some(factor.variables)})"
    # A subclass may build its values only on demand, and showing it must not set that off for a huge table.
    cells = prod(factor.shape)
    if cells == 0 or (type(factor) is not Factor and cells > _MOST_BUILT_CELLS):
        return _table(title, "", [], f"{readable_count(cells)} entries")
    labels = [axis_labels(factor, axis, states) for axis in range(len(factor.variables))]
    return _grid(title, factor.variables, labels, factor.values)


def posterior_html(posterior: Posterior) -> str:
    """Bars for each single target, and a table for each joint one or one with steps. A batch shows its first row."""
    shape = tuple(np.shape(posterior.log_evidence))
    if is_traced(posterior.log_evidence) or 0 in shape:
        return _table(_text(repr(posterior)), "", [], "")
    first = (0,) * len(shape)
    batch = f", row {list(first)} of a batch of shape {shape}" if shape else ""
    doubt, bound = ("", "") if posterior.exact else (", not exact", "at most ")
    title = f"<b>Posterior</b>{doubt}{batch}: log evidence {bound}{float(on_host(posterior.log_evidence)[first]):.6g}"
    if not on_host(posterior.possible)[first]:
        return _table(title, "", [], "The evidence is impossible.")
    states = posterior.states
    rows, joints = [], []
    for key in itertools.islice(posterior, _ROWS):
        values, names = on_host(posterior[key][first]), [key] if isinstance(key, str) else list(key)
        labels, start = [states[name] for name in names], first_step(posterior, key)
        caption = f"Posterior of {_text(key)}" if isinstance(key, str) else f"Joint posterior of ({_some(key)})"
        if start is not None:
            steps = tuple(map(str, range(start, start + min(len(values), _ROWS))))
            names, labels = ["Step", *names], [steps, *labels]
        if start is not None or not isinstance(key, str):
            joints.append(_grid(caption, names, labels, values))
            continue
        codes = np.sort(np.argsort(-values, kind="stable")[:_COLUMNS])
        lines = [_cell(_text(states[key][code])) + _number(values[code]) + _bar(values[code]) for code in codes]
        if len(codes) < len(values):
            lines.append(f'<td colspan="3" style="{_LEFT}">{_more(len(values) - len(codes), "state")}</td>')
        rows += [f'<th rowspan="{len(lines)}" style="{_LEFT}">{_text(key)}</th>{lines[0]}', *lines[1:]]
    header = _header(["Variable", "State", "Probability", ""]) if rows else ""
    return _table(title, header, rows, _more(len(posterior) - _ROWS, "target")) + "".join(joints)


def _grid(title: str, names: Sequence[str], labels: Sequence[Sequence[str]], values: np.ndarray) -> str:
    if not names:
        return _table(title, "", [_number(float(values))], "")
    table = values.reshape(-1, values.shape[-1])
    shown = table[:_ROWS, :_COLUMNS]
    largest = np.abs(shown).max(initial=0) or 1.0
    rows = [
        "".join(_cell(_text(label), "th") for label in row) + "".join(_number(x, abs(x) / largest) for x in entries)
        for row, entries in zip(itertools.product(*labels[:-1]), shown, strict=False)
    ]
    header = _header([*map(_text, names[:-1]), *(f"{_text(names[-1])} = {_text(x)}" for x in labels[-1][:_COLUMNS])])
    notes = _more(len(table) - _ROWS, "row"), _more(table.shape[1] - _COLUMNS, "column")
    return _table(title, header, rows, " ".join(notes).strip())


def _text(value: str) -> str:
    # MathJax looks for a pair of delimiters within one text node, so each gets a node to itself.
    return "".join(f"<span>{c}</span>" if c in "$\\" else html.escape(c) for c in plain(value, _CHARACTERS))


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(_text, names[:_COLUMNS])) + f", … ({len(names):,} in all)" * (len(names) > _COLUMNS)


def _more(count: int, noun: str) -> str:
    return f"and {plural(count, f'more {noun}')}" if count > 0 else ""


def _cell(content: str, tag: str = "td") -> str:
    return f'<{tag} style="{_LEFT}">{content}</{tag}>'


def _header(titles: Iterable[str]) -> str:
    return f"<thead><tr>{''.join(_cell(title, 'th') for title in titles)}</tr></thead>"


def _number(value: float, shade: float = 0.0) -> str:
    background = f";background:rgba({_BLUE},{0.4 * shade:.2f})" if shade else ""
    return f'<td style="text-align:right;font-variant-numeric:tabular-nums{background}">{value:.4g}</td>'


def _bar(share: float) -> str:
    bar = f'<div style="width:{100 * share:.1f}%;height:0.9em;background:rgb({_BLUE})"></div>'
    return f'<td><div style="width:10em;background:rgba({_BLUE},0.15)">{bar}</div></td>'


def _table(title: str, header: str, rows: Sequence[str], note: str) -> str:
    body = f"<table>{header}<tbody>{''.join(f'<tr>{row}</tr>' for row in rows)}</tbody></table>" if rows else ""
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{title}</p>{body}{f"<p>{note}</p>" if note else ""}</div>'
