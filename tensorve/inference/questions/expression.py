"""A question as an einsum, for other contraction libraries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from contract import Expression
from tensorve.cases.evidence import evidence_weights
from tensorve.inference.posterior import TargetsLike, target_keys
from tensorve.model import Model
from tensorve.model.networks import check_model
from tensorve.model.structure import positions_of


@dataclass(frozen=True, eq=False)
class Einsum:
    """`opt_einsum.contract(equation, *operands)` is the unnormalised joint of the targets.

    `labels` is the same expression with the variables' names for labels, which `contract.einsum` takes too.
    """

    labels: Expression
    operands: tuple[np.ndarray, ...]

    @property
    def equation(self) -> str:
        return self.labels.equation

    def __repr__(self) -> str:
        shown = self.equation if len(self.equation) <= 200 else self.equation[:200] + "..."
        return f"<Einsum {shown!r} of {len(self.operands)} operands>"


def expression(
    model: Model,
    targets: TargetsLike = (),
    evidence: Mapping[str, Any] | None = None,
    likelihoods: Mapping[str, ArrayLike] | None = None,
) -> Einsum:
    """One float64 operand per factor, in the model's order, with the evidence applied.

    The result has one axis per target, in the order given. A variable that has one state left and is no target loses
    its axes. Other evidence multiplies the first factor that holds its variable. A variable in no factor joins the
    first operand, and a model with no factors has one operand all the same.
    """
    check_model(model)
    names = [name for key in target_keys(model, targets) for name in (key if isinstance(key, tuple) else [key])]
    output = positions_of(model, names, "target")
    weights = evidence_weights(model, evidence, likelihoods)
    scopes = [list(scope) for scope in model.scopes] or [[]]
    tables = [factor.values for factor in model.factors] or [np.ones(())]
    for variable in sorted(set(range(len(model.sizes))).difference(*scopes)):
        vector = weights.pop(variable, np.ones(model.sizes[variable]))
        tables[0] = np.multiply.outer(tables[0], vector if variable in output else vector.sum())
        scopes[0] += [variable] * (variable in output)
    fixed = {v: int(w.argmax()) for v, w in weights.items() if np.count_nonzero(w) == 1 and v not in output}

    inputs, operands = [], []
    for scope, table in zip(scopes, tables, strict=True):
        for axis, variable in enumerate(scope):
            if variable in weights:
                table = table * weights.pop(variable).reshape(-1, *[1] * (len(scope) - axis - 1))
        operands.append(np.array(table[tuple(fixed.get(variable, slice(None)) for variable in scope)]))
        inputs.append([model.variables[variable] for variable in scope if variable not in fixed])
    return Einsum(Expression.from_labels(inputs, names, [operand.shape for operand in operands]), tuple(operands))
