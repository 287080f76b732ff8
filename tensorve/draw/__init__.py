"""Drawings of networks, graphs and trees. Each function returns a matplotlib figure, sized to fit its content.

matplotlib is loaded on first use. No figure is registered with pyplot, and no setting of matplotlib is changed.
"""

from tensorve.draw._contraction import contraction_tree
from tensorve.draw._graphs import domain_graph, elimination
from tensorve.draw._join_tree import join_tree
from tensorve.draw._network import network
from tensorve.draw.files import save

__all__ = ["contraction_tree", "domain_graph", "elimination", "join_tree", "network", "save"]
