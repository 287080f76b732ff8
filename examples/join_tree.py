"""From the chest clinic to its join tree, and from the tree to calibrated cliques. Give a file name to draw it too."""

import sys

import tensorve as tv
from tensorve import draw, graph

model = tv.example("asia")
g = graph.domain_graph(model)
print("A cycle without a chord:", " - ".join(graph.chordless_cycle(g)))

tree = graph.join_tree(g)
print("Fill-ins:", *("-".join(sorted(edge)) for edge in graph.fill_ins(g, tree.order)))
print(tree, end="\n\n")

calibrated = tree.calibrate(model, evidence={"xray": "yes", "dysp": "yes"})
print("P(lung = yes | xray, dysp) is the same in every clique that holds it:")
for index, table in calibrated.cliques.items():
    if "lung" in table.variables:
        print(f"  clique {index}: {table.project('lung').values[0]:.4f}")

if len(sys.argv) > 1:
    draw.save(draw.join_tree(tree), sys.argv[1])
