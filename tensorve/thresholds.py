"""Every size by which `tensorve` chooses between two ways of doing the same work, each with its reason.

Those of the contraction itself are in `contract/thresholds.py`.
"""

# How often a tree is expected to be paid for, which sets the effort of the search for it.
RUNS_OF_A_QUESTION = 3
"""A forward and an adjoint pass cost about three times the tree's operations."""
RUNS_OF_A_GENERAL_TREE, RUNS_OF_A_QUERY = 30, 3000
"""Some ten questions; and a batch of a thousand rows."""

# A narrow model has one general tree, which takes any evidence as codes.
OPERATIONS_PER_FACTOR, GENERAL_OPERATIONS = 150_000, 1 << 26
"""Planning and building a question anew cost about as much as the first. Past the second, cutting always repays."""
LIGHT_OPERATIONS = 3000
"""For each factor. With more, the first questions are quicker if they skip the states that their evidence rules out."""
SMALL_MODEL, PRUNED_SHARE = 128, 4
"""With more factors than the first, a question that needs under this part of them is better off with its own tree."""
REPEATS = 8
"""Listing a program's live terms, or building one for fewer targets, costs about as much as this many calls."""
OWN_PROGRAMS = 16
"""So many frequent questions get a program of their own. More would push each other out of the cache."""

TIED_COPIES, TIED_BYTES = 4, 1 << 24
"""Evidence is cut out of tied tables unless the copies take this many times the tables, and this many bytes too."""

DRAWN_CELLS, FEWEST_DRAWS, CHUNKS_AHEAD = 1 << 17, 256, 16
"""A chunk of samples stays in cache, outweighs its call, and each thread has so many in hand."""
REUSED_FROM_K = 20
"""From this many best assignments on, listing the live terms repays."""
EM_OPERATIONS, FEWEST_EM_ROWS = 1e9, 32
"""A batch of EM is short enough to move the progress bar, and fills the lanes of two cores."""
SCORED_CELLS, SCORED_RESULTS, SCORED_OPERATIONS, FEWEST_SCORED_ROWS = 1 << 24, 1 << 21, 1 << 30, 64
"""Encoding costs a fixed time for each column, so its chunks are long. A call of the query is short, both to bound its
copy of the results and to move the progress bar."""
BLAMING_OPERATIONS = 1e10
"""For each of the questions that look for the findings which make evidence impossible."""
DECIDED_CELLS, FEWEST_DECIDED_ROWS = 1 << 18, 256
"""The conditionals of the cases that are decided at a time stay in the cache, and outweigh the calls."""

# Targets that are too wide together.
LONG_QUESTION, GROUP_OPERATIONS, GROUP_GROWTH = 1000, 300_000_000, 8
"""A group may take this many operations, which is about the time of planning it, or so many times those of the
evidence alone. Targets that take the first number of times as many together are asked in groups."""
FEWEST_PRODUCTS, PRODUCT_CELLS = 8, 1 << 22
"""So many children repay a batch over their parents, which takes so many likelihoods at a time."""

# Simplifying.
SECONDS_TO_SIMPLIFY, FEW_FACTORS, SIMPLER = 200e-6, 250, 0.8
"""For each factor, and for so many more. The result is used if it takes this share of the time, or half the steps."""
CROWDED = 8
"""With so many factors for each variable, many are likely to have the same scope."""
MOST_SWEEPS, SWEPT_LINKS = 24, 40_000
"""The order of chains is the best of up to so many sweeps, which together take in so many links."""
SIMPLIFIED_CELLS, SIMPLIFIED_TABLES = 4096, 16
"""The product of one variable's tables is looked at up to this size, which holds a gate of eleven inputs."""
CELLS_TO_PROBE = 2e8
"""Over all runs. Fewer take less time than probing may."""
PROBING_ROUNDS, PROBED_DEPTH = 8, 200
"""Each round builds on what the last one found, and follows a chain of consequences this far."""
PROBED_BITS, PROBED_ZEROS, PROBED_AXES = 1 << 28, 256, 4
"""Probing takes a bit for each state and each place in a nogood, and up to a second. It leaves out tables with more
zeros, and finds the shortest nogoods of those with up to so many axes."""

# Models that are too wide.
PRUNED_CELLS, PROOF_SECONDS = 1e8, 15.0
"""An MPE with more cells is pruned first. With no `max_time`, that goes on for a forecast of so long."""
RELAXED_CELLS, BYTES_PER_RELAXED_CELL = 1 << 24, 40
"""Beyond so many cells in all its mini-buckets, the search for a best assignment gains more by splitting."""
SECONDS_PER_RELAXED_CELL, SECONDS_PER_SUMMED_CELL, SECONDS_PER_TOUCH = 12e-9, 35e-9, 2e-9
"""For a pass each way, with maxima and with sums; and for each of `Relaxation.work`."""
SECONDS_TO_RELAX, OPERATIONS_PER_RELAXED_CELL = 120e-6, 100
"""The Python of one round, for each table; and what the engine does in the time of a round, for each of its cells."""
EXACT_OPERATIONS_PER_SECOND, AT_ONCE_SECONDS, SECONDS_TO_TRY_ZEROS = 4e8, 0.05, 5.0
"""`bounds` gives the exact answer if all marginals fit its time at this rate, or take no time to speak of. With the
last so many seconds it looks whether zeros make them fit."""
LEAST_ORDER_SECONDS, BEYOND_ORDERING = 0.2, 2**70
FEWEST_SAMPLES, ACCURATE_SAMPLES, ENOUGH_SAMPLES = 3, 3000, 1e6
"""From so many effective samples on, they beat belief propagation on the total, and on the marginals; and they end."""

# Timing a plan.
TIMED_SECONDS, LONGEST_TIMING = 0.01, 2.0
"""A batch is made this long, against which the cost of a call is small; and is repeated unless it takes this long."""
MOST_TIMED_CELLS = 1 << 22
"""The results of that batch."""

# The path of a plan over a question's whole expression.
BETTER_PATH = 1.25
"""A new path must save this factor to replace the plan's own."""

# Printing and drawing.
LARGEST_SHOWN_EXPONENT = 700
"""P(evidence) is shown while its logarithm is within this of zero. Likelihoods can leave float64 at either end."""
