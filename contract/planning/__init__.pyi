from .cliques import higher_neighbours as higher_neighbours, smallest_order as smallest_order
from .editing import attach as attach, drop as drop, relabelled as relabelled
from .elimination import (
    HEURISTICS as HEURISTICS,
    Order as Order,
    elimination_order as elimination_order,
    is_narrow as is_narrow,
)
from .fronts import sweep as sweep
from .methods import find_tree as find_tree
from .search import PathSearch as PathSearch
from .slicing import slice_for_cache as slice_for_cache, slice_tree as slice_tree
from .starts import quick_trees as quick_trees
from .tree import Phase as Phase, Tree as Tree
