from .editing import attach as attach, drop as drop, relabelled as relabelled
from .methods import Order as Order, find_tree as find_tree
from .ordering import HEURISTICS as HEURISTICS, elimination_order as elimination_order
from .search import PathSearch as PathSearch
from .slicing import slice_tree as slice_tree
from .tree import Tree as Tree
