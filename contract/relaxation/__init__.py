"""Bounds on a total that is too wide to contract: mini-buckets, and the messages that tighten them."""
