"""Posteriors for every row of a table of cases."""

from tensorve.scoring.scorer import Scorer, score

__all__ = ["Scorer", "score"]
