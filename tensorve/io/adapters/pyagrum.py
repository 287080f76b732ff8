"""pyAgrum's models. A tensor's array has its axes in the reverse order of its `names`."""

from typing import Any

import numpy as np

from tensorve.errors import ModelError, library
from tensorve.io.adapters.exchange import check_export, distinct_potentials
from tensorve.model import BayesianNetwork, Factor, MarkovNetwork, Model


def from_pyagrum(model: Any) -> Model:
    """A copy of a pyAgrum `BayesNet` as a `BayesianNetwork`, or of a `MarkovRandomField` as a `MarkovNetwork`.

    Variables are in the order of their ids, and every kind of variable has the labels that pyAgrum shows for it.
    """
    kinds = {kind.__name__ for kind in type(model).__mro__}
    # The classes are told by name because releases of pyAgrum keep them in different modules.
    if not kinds & {"IBayesNet", "IMarkovRandomField"}:
        raise ModelError(
            f"Cannot convert a {type(model).__name__}. Expected pyAgrum's BayesNet or MarkovRandomField, "
            "which have no decision or utility nodes."
        )
    nodes = sorted(model.nodes())
    states = {model.variable(node).name(): model.variable(node).labels() for node in nodes}
    if "IBayesNet" in kinds:
        return BayesianNetwork(states, [_factor(model.cpt(node), states) for node in nodes])
    return MarkovNetwork(
        states, [_factor(model.factor(scope), states) for scope in sorted(model.factors(), key=sorted)]
    )


def _factor(tensor: Any, states: dict[str, tuple[str, ...]]) -> Factor:
    # Aggregators and noisy gates store no table, and `toarray` reads past their memory. A product is always dense.
    dense = tensor * library("pyagrum").Tensor().add(tensor.variable(0)).fillWith(1)
    axes, scope = dense.names[::-1], tensor.names[::-1]
    values = np.reshape(dense.toarray(), [len(states[name]) for name in axes])
    return Factor(scope, values.transpose([axes.index(name) for name in scope]))


def to_pyagrum(model: Model) -> Any:
    """A copy as pyAgrum's `BayesNet` or `MarkovRandomField`, in float64. Node i is variable i."""
    check_export(model, "pyAgrum")
    gum = library("pyagrum")
    bayesian = isinstance(model, BayesianNetwork)
    # The tables come first, so that one that is too large is refused before pyAgrum allocates it.
    factors = model.factors if bayesian else distinct_potentials(model)
    tables = [(factor.variables, factor.values) for factor in factors]
    network = gum.BayesNet() if bayesian else gum.MarkovRandomField()
    for name, labels in model.states.items():
        try:
            network.add(gum.LabelizedVariable(name, "", list(labels)))
        except (gum.GumException, TypeError, ValueError) as error:
            raise ModelError(f"pyAgrum cannot hold {name!r} with the states {labels}: {error}. Rename it.") from None
    if isinstance(model, BayesianNetwork):
        for child in model.topological_order:
            parents = model.scopes[model.cpt_positions[child]][:-1]
            for parent in reversed(parents):
                network.addArc(parent, child)
    for scope, values in tables:
        tensor = network.cpt(model.index[scope[-1]]) if bayesian else network.addFactor(list(scope[::-1]))
        tensor.fillWith(values.transpose([scope.index(name) for name in tensor.names[::-1]]).ravel().tolist())
    return network
