"""Interventions: setting a variable cuts it from its causes."""

from collections.abc import Mapping
from typing import Any

from tensorve.errors import EvidenceError, ModelError
from tensorve.model.diagram import InfluenceDiagram
from tensorve.model.factor import Factor
from tensorve.model.labelled import table_rank
from tensorve.model.networks import BayesianNetwork, Model


def do(model: Model | InfluenceDiagram, interventions: Mapping[str, Any]) -> Any:
    """A new network, or diagram, in which each named variable is cut from its parents, and set.

    It is set to a label; or to a distribution, as a dict by label or a list; or by a `Factor`, whose other variables
    become its parents. A dict may leave out labels that have no chance. Ask the result any question, with or without
    evidence. Its variables and the order of its factors are the model's.
    """
    if isinstance(model, InfluenceDiagram):
        for name in filter(model.decisions.__contains__, interventions):
            raise EvidenceError(f"{name!r} is a decision, which has no causes to cut. Give its option as evidence.")
        return model.rebuilt(do(model.network, interventions), model.decisions, model.utilities)
    if not isinstance(model, BayesianNetwork):
        raise ModelError(
            f"An intervention needs a BayesianNetwork, whose arcs say what causes what; got {type(model).__name__}."
        )
    if not isinstance(interventions, Mapping):
        raise EvidenceError(f"Expected a dict from a variable's name to its label, not {type(interventions).__name__}.")
    taken = {factor.name for factor in model.factors if factor.variables[-1] not in interventions}
    factors = list(model.factors)
    for name, setting in interventions.items():
        factor, table_name = _table(model, name, setting), name
        while table_name in taken:
            table_name = f"do({table_name})"
        taken.add(table_name)
        factors[model.cpt_positions[model.index[name]]] = factor.called(table_name)
    return model.rebuilt(model.states, factors)


def _table(model: Model, name: str, setting: Any) -> Factor:
    labels = model.labels_of(name)
    if isinstance(setting, Factor):
        if setting.variables[-1:] != (name,):
            raise ModelError(f"The factor that sets {name!r} is over {setting.variables}. Put {name!r} last.")
        return setting
    if not isinstance(setting, Mapping) and table_rank(setting):
        return Factor(name, setting)
    pairs = setting.items() if isinstance(setting, Mapping) else [(setting, 1)]
    shares = {labels.code(label): share for label, share in pairs}
    return Factor(name, [shares.get(code, 0) for code in range(len(labels.codes))])
