"""pgmpy's models. Each of their factors lists its own labels, so two may order one variable's states differently."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from tensorve.errors import ModelError, library
from tensorve.io.adapters.exchange import check_export, distinct_potentials
from tensorve.model import BayesianNetwork, Factor, MarkovNetwork, Model
from tensorve.model.labels import state_labels


def from_pgmpy(model: Any) -> Model:
    """A copy of a discrete pgmpy model, with states matched by label. Names and labels become strings.

    A `DiscreteBayesianNetwork` gives a `BayesianNetwork`, whose states are in the order of each variable's own CPD.
    A `DiscreteMarkovNetwork`, a `FactorGraph`, a `JunctionTree` or a list of factors gives a `MarkovNetwork`, whose
    states are in the order of the first factor that has the variable.
    """
    models = library("pgmpy.models")
    if isinstance(model, models.DiscreteBayesianNetwork):
        return _bayesian(model)
    if isinstance(model, models.DiscreteMarkovNetwork):
        return _markov(model.factors, list(model.nodes))
    if isinstance(model, models.FactorGraph):
        discrete = library("pgmpy.factors.discrete").DiscreteFactor
        return _markov(model.factors, [node for node in model.nodes if not isinstance(node, discrete)])
    if isinstance(model, models.ClusterGraph):
        return _markov(model.factors, [node for cluster in model.nodes for node in cluster])
    if isinstance(model, list | tuple):
        return _markov(list(model), [])
    raise ModelError(
        f"Cannot convert a {type(model).__name__}. Expected pgmpy's DiscreteBayesianNetwork, DiscreteMarkovNetwork, "
        "FactorGraph or JunctionTree, or a list of its discrete factors. Unroll a dynamic network first."
    )


def _bayesian(model: Any) -> BayesianNetwork:
    _check_discrete(model.cpds)
    cpds = {cpd.variable: cpd for cpd in model.cpds}
    for node in model.nodes:
        if node not in cpds:
            raise ModelError(f"{node!r} has no CPD. Add one with add_cpds, or pass the graph and a frame to tv.fit.")
        if set(cpds[node].variables[1:]) != set(model.predecessors(node)):
            raise ModelError(
                f"The CPD of {node!r} is conditioned on {cpds[node].variables[1:]}, but its parents in the graph are "
                f"{list(model.predecessors(node))}. Make the two agree."
            )
    states = _by_name({node: _labels(cpds[node], node) for node in model.nodes})
    factors = [_aligned(cpds[node], [*cpds[node].variables[1:], node], states) for node in model.nodes]
    return BayesianNetwork(states, factors)


def _markov(factors: list[Any], nodes: list[Hashable]) -> MarkovNetwork:
    _check_discrete(factors)
    labels: dict[Hashable, tuple[str, ...]] = {}
    for factor in factors:
        labels.update({node: _labels(factor, node) for node in factor.variables if node not in labels})
    for node in nodes:
        if node not in labels:
            raise ModelError(f"{node!r} is in no factor, so its states are unknown. Add a factor of ones over it.")
    states = _by_name({node: labels[node] for node in (*nodes, *labels)})
    return MarkovNetwork(states, [_aligned(factor, factor.variables, states) for factor in factors])


def _check_discrete(factors: list[Any]) -> None:
    discrete = library("pgmpy.factors.discrete").DiscreteFactor
    for position, factor in enumerate(factors):
        if not isinstance(factor, discrete):
            raise ModelError(
                f"The factor of {getattr(factor, 'variable', position)!r} is a {type(factor).__name__}. "
                "Only a TabularCPD or a DiscreteFactor can be converted."
            )


def _labels(factor: Any, node: Hashable) -> tuple[str, ...]:
    size = int(factor.cardinality[factor.variables.index(node)])
    labels = state_labels(str(node), factor.state_names.get(node, size))
    if len(labels) != size:
        raise ModelError(f"The factor over {factor.variables} has {size} states of {node!r} but the labels {labels}.")
    return labels


def _by_name(labels: dict[Hashable, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    owners: dict[str, Hashable] = {}
    for node in labels:
        if owners.setdefault(str(node), node) is not node:
            raise ModelError(f"The variables {owners[str(node)]!r} and {node!r} are the same as strings. Rename one.")
    return {name: labels[node] for name, node in owners.items()}


def _aligned(factor: Any, scope: list[Hashable], states: dict[str, tuple[str, ...]]) -> Factor:
    """The factor with its axes in the order of `scope`, and along each axis the order of `states`."""
    # With pgmpy's torch back end the values are a tensor, perhaps on another device.
    values = np.asarray(factor.values.detach().cpu() if hasattr(factor.values, "detach") else factor.values)
    values = values.transpose([factor.variables.index(node) for node in scope])
    for axis, node in enumerate(scope):
        own, wanted = _labels(factor, node), states[str(node)]
        if own == wanted:
            continue
        if set(own) != set(wanted):
            raise ModelError(
                f"{node!r} has the states {wanted}, but the factor over {factor.variables} calls them {own}. "
                "States are matched by label, so give every factor the same state_names, in any order."
            )
        codes = {label: code for code, label in enumerate(own)}
        values = values.take([codes[label] for label in wanted], axis)
    return Factor(list(map(str, scope)), values)


def to_pgmpy(model: Model) -> Any:
    """A copy as pgmpy's `DiscreteBayesianNetwork` or `DiscreteMarkovNetwork`, with the same names and labels."""
    check_export(model, "pgmpy")
    models, discrete = library("pgmpy.models"), library("pgmpy.factors.discrete")

    def labels(factor: Factor) -> dict[str, list[str]]:
        return {name: list(model.states[name]) for name in factor.variables}

    if isinstance(model, BayesianNetwork):
        network = models.DiscreteBayesianNetwork()
        network.add_nodes_from(model.variables)
        # pgmpy searches for a cycle from the head of each new arc, which in this order has no children yet.
        children = (model.variables[position] for position in model.topological_order)
        network.add_edges_from([(parent, child) for child in children for parent in model.parents[child]])
        for factor in model.factors:
            (*parents, child), (*sizes, size) = factor.variables, factor.shape
            table = factor.values.reshape(-1, size).T.copy()
            # add_cpds would scan all earlier CPDs for each new one.
            network.cpds.append(discrete.TabularCPD(child, size, table, parents or None, sizes or None, labels(factor)))
        return network
    network = models.DiscreteMarkovNetwork()
    network.add_nodes_from(model.variables)
    for factor in distinct_potentials(model):
        network.add_edges_from(list(itertools.combinations(factor.variables, 2)))
        scope = list(factor.variables)
        network.factors.append(discrete.DiscreteFactor(scope, factor.shape, factor.values.copy(), labels(factor)))
    return network
