"""Exact inference in discrete graphical models, as tensor contraction."""
