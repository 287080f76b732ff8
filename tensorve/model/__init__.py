"""Factors, networks, evidence and ways to build networks."""

from tensorve.model.examples import EXAMPLES, example
from tensorve.model.factor import Factor
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, Model

__all__ = ["EXAMPLES", "BayesianNetwork", "Factor", "MarkovNetwork", "Model", "example"]
