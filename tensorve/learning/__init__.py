"""Learning the tables of a Bayesian network from data."""

from tensorve.learning.em import Fit, fit

__all__ = ["Fit", "fit"]
