"""Factors, networks, evidence and ways to build networks."""

from tensorve.model.examples import EXAMPLES, example
from tensorve.model.factor import Factor
from tensorve.model.intervention import do
from tensorve.model.networks import BayesianNetwork, MarkovNetwork, Model
from tensorve.model.noisy import NoisyMax, noisy_max, noisy_or
from tensorve.model.padding import pad_chain
from tensorve.model.templates import chain, copies, plate, unroll

__all__ = [
    "EXAMPLES",
    "BayesianNetwork",
    "Factor",
    "MarkovNetwork",
    "Model",
    "NoisyMax",
    "chain",
    "copies",
    "do",
    "example",
    "noisy_max",
    "noisy_or",
    "pad_chain",
    "plate",
    "unroll",
]
