"""The total table size of join trees against the proven optima, and the time of the graph functions on large graphs.

python benchmarks/join_trees.py [--seconds 10] [--seed 0]
"""

import argparse
import time

import harness
import networkx as nx

from tensorve import graph

# Proven by Korhonen's Triangulator.
OPTIMA = {
    "child": 642,
    "alarm": 996,
    "hepar2": 2_617,
    "insurance": 23_880,
    "pathfinder": 182_641,
    "water": 3_028_305,
    "mildew": 3_400_464,
    "barley": 17_140_796,
}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def table_sizes(seconds: float, seed: int) -> None:
    harness.print_header(["Network", "Optimum", "Min-fill", "Default", "Default, s", f"{seconds:g} s", "Over optimum"])
    for name, optimum in OPTIMA.items():
        g = graph.domain_graph(harness.network(name))
        greedy = graph.join_tree(g, graph.elimination_order(g)).total_size
        default, taken = timed(graph.join_tree, g, seed=seed)
        found = graph.join_tree(g, max_time=seconds, seed=seed).total_size
        sizes = [f"{size:,}" for size in (optimum, greedy, default.total_size)]
        harness.print_row([name, *sizes, taken, f"{found:,}", f"{found / optimum - 1:.2%}"])


def times(g: nx.Graph) -> dict[str, float]:
    tree, searching = timed(graph.join_tree, g)
    filled, filling = timed(graph.triangulate, g, tree.order)
    return {
        "elimination_order": timed(graph.elimination_order, g)[1],
        "fill_ins": timed(graph.fill_ins, g, tree.order)[1],
        "triangulate": filling,
        "simplicial_nodes": timed(graph.simplicial_nodes, filled)[1],
        "is_triangulated": timed(graph.is_triangulated, filled)[1],
        "perfect_order": timed(graph.perfect_order, filled)[1],
        "cliques": timed(graph.cliques, filled)[1],
        "join_tree": searching,
        "check_running_intersection": timed(graph.check_running_intersection, tree.cliques, tree.edges)[1],
        "first of perfect_orders": timed(next, tree.perfect_orders())[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10.0, help="of search for each network")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    harness.print_machine("networkx")
    table_sizes(options.seconds, options.seed)
    munin, grid = times(graph.domain_graph(harness.network("munin"))), times(nx.grid_2d_graph(16, 625))
    harness.print_header(["Function", "munin, s", "16 x 625 grid, s"])
    for name in munin:
        harness.print_row([name, munin[name], grid[name]])


if __name__ == "__main__":
    main()
