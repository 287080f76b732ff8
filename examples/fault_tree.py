"""A fault tree: the chance that cooling is lost, how much each component matters, and the likeliest ways to fail.

The numbers are made up for the example.
"""

import tensorve as tv

FAILURES = {"grid": 0.01, "diesel": 0.05, "pump A": 0.02, "pump B": 0.02, "pump C": 0.03, "valve": 0.0004}
GATES = {
    "power": (2, ["grid", "diesel"]),
    "train A": (1, ["power", "pump A"]),
    "train B": (1, ["power", "pump B"]),
    "train C": (1, ["grid", "pump C"]),
    "pumping": (2, ["train A", "train B", "train C"]),
    "cooling": (1, ["pumping", "valve"]),
}

components = [tv.Factor(name, [1 - p, p]) for name, p in FAILURES.items()]
gates = [tv.gate([*inputs, name], at_least, on="failed") for name, (at_least, inputs) in GATES.items()]
plant = tv.BayesianNetwork(dict.fromkeys([*FAILURES, *GATES], ("ok", "failed")), components + gates)

# The risk is linear in each component's chance of failure, so one derivative gives every measure.
found = tv.sensitivity(plant, "cooling", "failed")
risk = found.probability
print(f"Cooling is lost with probability {risk:.3g}.\n")
print(f"{'':8}{'Birnbaum':>10}{'Criticality':>13}{'Risk if failed':>16}{'Risk if perfect':>17}")
for name, _, chance, slope in found.ranked(None):
    failed, perfect = risk + (1 - chance) * slope, risk - chance * slope
    print(f"{name:8}{slope:10.4f}{chance * slope / risk:13.1%}{failed / risk:15.1f}x{perfect / risk:16.2f}x")

print("\nThe likeliest ways to lose it:")
for way in tv.top_k(plant, 4, {"cooling": "failed"}):
    print(" ", " and ".join(name for name in FAILURES if way.assignment[name] == "failed"))
