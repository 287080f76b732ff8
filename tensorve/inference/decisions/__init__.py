"""Influence diagrams: backward induction, over conditional probabilities that one pass of the engine gives."""
