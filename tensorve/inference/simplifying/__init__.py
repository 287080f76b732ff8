"""Exact rewritings of a question's tables, which make it narrower before it is planned."""
