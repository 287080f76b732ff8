"""Every size and rate by which `contract` chooses between two ways of doing the same work, each with its reason.

None changes an answer beyond rounding, and none is read from a clock. The rates are those of one core of a server CPU.
"""

# The time of a tree. The first two are a least-squares fit, in relative error, to twelve UAI instances.
SECONDS_PER_OPERATION = 0.2e-9
SECONDS_PER_CELL = 0.85e-9
"""Read or written."""
SECONDS_PER_STEP = 0.1e-6

# Planning.
SECONDS_PER_AXIS = 10e-6
"""What a heuristic takes for each label of each operand."""
SECONDS_PER_PAIR = 4e-6
"""What greedy takes in addition, for each pair of operands that share a label."""
FREE_SECONDS = 0.3e-3
"""Less than any call takes, so a method that is this quick is always tried."""
MOST_RIVAL_SECONDS = 1.5
"""A heuristic that takes longer is a worse use of the time than the search."""
MANY_OPERANDS = 1000
"""From here on it is worth a pass to merge equal scopes before any method sees them."""
OPTIMAL_OPERANDS = 5
"""All trees over so few can be tried within a millisecond."""
MOVES_PER_SECOND = 5e7
"""Turns the seconds that a search could save into its moves."""
SEARCH_LOAD_SECONDS = 0.5
"""Importing Numba and reading the search's kernels, which a search must be able to save."""
LEAST_SEARCH_SECONDS = 0.2
"""A shorter search seldom beats the heuristics."""
SURE_RUNS, SURE_SHARE, MOST_SURE_SECONDS = 3, 0.25, 14.0
"""A forward and an adjoint pass are sure to happen. The search may take this share of them, up to a user's patience."""
SHORT_RUN_SECONDS = 1.5
"""Up to here it may take as long as they do, since a shorter search often leaves several times the cells."""
SECOND_SEARCH = 1.5
"""If a tree that is this much faster has too many operations, a search that weighs those more finds one between."""
LIKELY_SHARE, MOST_LIKELY_SECONDS = 0.05, 3.0
"""Further runs are only expected, and buy less."""
HOPELESS, FROM_A_FRONT, OUT_OF_REACH = 2**40, 2**16, 2**6
"""No search has been seen to gain the first factor on elimination, the second on a single front that
beats elimination, or the third once under way."""
LIVE_SEARCH_SECONDS, LISTED_COST = 1.0, 1.25
"""From this much time in all runs on, the search also counts live terms, each as so many dense operations."""
REORDER_OVERHEAD, REORDER_SECONDS = 1.5, 0.05
"""Reordering a sliced tree loads Numba, so plain slicing must waste this factor of at least this much time."""
SLICED_SECONDS, CACHED_CELLS, SLICED_OVERHEAD, OPERATIONS_PER_STEP = 0.4, 1 << 17, 1.5, 30
"""A single row that takes this long is sliced until a tile of slices fits the last cache, or until that has added
this much work, in which a step of a slice counts as so many operations."""

# Programs.
ARGUMENT_DRIFT, MOST_CONSTANT_DRIFT = 14.0, 30.0
"""Guesses at the bits by which one operand moves a product. A wrong guess costs time only: lost range is detected."""
LONGEST_CHAIN = 32
"""Many addends, such as slices or the adjoints of a tied table, go in runs of this length, which bounds rounding."""
ALWAYS_LISTED = 1024
"""A step of so few operations is not worth counting the live terms of."""
DENSE_SHARE = 0.4
"""A listed term costs two or three dense ones, so a step in which more than this share is live stays dense."""
SHORT_SUMS, DENSE_SHARE_OF_SHORT_SUMS = 8, 0.8
"""A step with so few operations for each cell that it must move waits for memory, so listing costs it little."""
DENSE_SHARE_ONCE = 0.02
"""The same for a program that runs once, where listing a term costs far more than running it."""
SECONDS_PER_LISTED_TERM, SECONDS_PER_LISTED_STEP = 0.1e-6, 60e-6
LISTING_SHARE, LEAST_LISTING_SECONDS, MOST_LISTED_TERMS = 0.25, 0.05, 1 << 25
"""Looking for live terms may take this share of one dense pass, if that is over the second number. It ends at the
third, after a few seconds."""
LOOKED_UP_CELLS, FORGOTTEN_CELLS = 4096, 4096
"""The zeros of an operand of up to the first size are applied in every step that has its labels. From the second size
on, a table that is mostly live is taken as all live."""
VIEWED_CELLS = 1 << 22
"""A larger product of tables of ones is not worth working out while the program is built."""
MINIMISED_TERMS, MINIMISED_REPEATS, MINIMISED_STEPS = 1 << 22, 4, 2000
"""Equal cells are looked for in a step of up to so many terms, which takes a second; unless the listed steps are so
many times the distinct ones, and so many more."""
MILD = 10
"""Logarithms within this of zero need no centring in float64, since the program expects a drift of that size."""
MILD_IN_A_STEP = 100
"""A loop is rescaled after each step, so the arguments of one may drift this far together."""
DEFERRED_INTENSITY = 4
"""A gradient that is summed over steps is left to one matrix product if it has this many cells for each of its
factors', which must be stored for that."""

# The host.
DIRECT_RUNS, DIRECT_OPERATIONS = 6, 100_000
"""So many single rows run without a program; if that would skip zeros, only up to so many operations an operand."""
EINSUM_OPERATIONS = 8192
"""Below this, `numpy.einsum` is quicker than arranging a matrix product."""
NUMBA_START_SECONDS = 0.3
"""Importing Numba and reading its kernels. A process stays on NumPy until it has spent as long there."""
COMPILING_SECONDS = 12.0
"""A kernel takes up to this long to compile, so a program that has cost as much on NumPy waits for it."""
NUMPY_SECONDS_PER_CALL, NUMPY_SECONDS_PER_TERM, NUMPY_SECONDS_PER_CELL = 7e-6, 4e-9, 5e-9
"""For one turn of its loop, one listed term, and one cell that a matrix product copies."""
NUMPY_BATCH_COST = 2
"""A term costs so much more in a batch, whose gathers and sums have two dimensions and leave the cache."""
WIDE_COST = 8
"""How many times dearer NumPy is in wide arithmetic."""
NUMPY_DENSE = 2048
"""From this many operations on, a step is worth the dozen calls that a matrix product takes."""
WRITTEN_OUT = 4
"""Sums of up to this many terms are faster as elementwise products than as a great many tiny matrix products."""
SHARED_ONCE_SECONDS, SHARED_EACH_SECONDS = 0.05, 2e-4
"""A shared stage that is this quick on NumPy, in all or in each call, is not worth loading a second kernel."""
LANES, LANES_WITH_AVX512, FEWEST_ROWS_FOR_LANES = 8, 16, 4
"""Two registers a cell hide the latency of a load, and cost about as much as four single rows. With more, the sums of
a block would not fit in the registers."""
LOST_IN_FLOAT32 = 32
"""A program goes back to float64 once the rows that underflowed in float32 outnumber the others by so many."""
MANY_EXPONENTIALS = 4096
"""Fewer take NumPy less time than the rest of a call does, and are not worth a kernel."""
SMALLEST_BLOCKED = 96
"""Under so many operations, a block's loops cost more than listing its terms."""
COPIED_CELLS, STEPS_TO_COPY = 4096, 8
"""A shared table that outgrows the first cache is read faster from a copy in the order of its use, which so many steps
repay."""
BLAS_OPERATIONS, BLAS_INTENSITY, LONG_SUM = 1 << 19, 12, 1 << 16
"""For a single row BLAS wins from this many operations, at so many for each cell that must be copied for it; and on a
sum so long that its offsets would outweigh it."""
THREADED_BLAS_OPERATIONS = 1 << 27
"""BLAS's threads spin while they wait, so on a busy machine a smaller product takes many times longer with them."""
CHUNK_BYTES, CHUNK_WORK = 1 << 22, 1 << 27
"""A chunk's arguments and results stay in cache, and it is short enough to be interrupted and to report progress."""
LOOP_CHUNK_BYTES = 1 << 25
"""A chunk of a loop costs more Python, and its estimate counts copies that it seldom makes."""
WORK_PER_THREAD = 1 << 22
"""About ten times what starting a thread costs."""
IDLE_BYTES = 1 << 27
"""Fresh memory costs page faults, so a thread keeps up to this much of its buffers for the next call."""
EXACT_WORK, EXACT_BYTES = 1e8, 40
"""Exact arithmetic takes up to a minute for this many operations, and this many times the memory of float64."""
SLICES_AS_ROWS = 16
"""Slices become rows until there are this many, for the cores and SIMD lanes to share."""
LIGHT_SLICE, LIGHT_SLICES_AS_ROWS = 1 << 23, 128
"""Beside so few operations a call's Python counts, so more slices share it."""

FEW_CELLS, STEPS_TO_KEEP_APART = 512, 64
"""Writing a row's own gradient of a shared table takes as long as so many steps through that table, which does not
matter for a table of few cells."""
WINDOW_BYTES, RETRACED_BYTES = LOOP_CHUNK_BYTES, 1 << 29
"""A loop is taken in windows of steps that stay in cache. If it has a way back, that costs one more pass, and so only
pays from the second size on."""

# Einsums by matrix products.
LONG_AXIS = 32
"""Along so many cells, the start of an array library's inner loop no longer counts."""
TINY_PRODUCT = 128
"""A call of BLAS for each matrix of a batch takes longer than so many operations do along the batch."""
COMPILED_STEPS, SMALL_STEP = 16, 1 << 18
"""XLA takes some 10 ms to compile a step. The engine compiles none, and is as fast on steps of so few operations."""

# Devices.
CPU_LAUNCH_BYTES, GPU_LAUNCH_BYTES = 1 << 16, 1 << 23
"""What the device moves in the time that XLA takes to start a kernel."""
CPU_CHUNK_BYTES, GPU_CHUNK_BYTES = 1 << 24, 1 << 33
"""The tables of a chunk fit a CPU's last cache. On a GPU a larger chunk no longer saves any time in launches."""
HOST_WORK = 1 << 26
"""NumPy does this many operations in less time than XLA takes to compile them."""
KERNELS, CHECKED_KERNELS, WIDE_KERNELS = 360, 200, 8
"""How many a stage may compile, which bounds the wait. A stage that is checked brings its wide version with it. That
seldom runs, and its kernels take ten times as long to compile."""
TERMS_PER_KERNEL = 1 << 18
"""Listing this many terms as constants takes as long as compiling a kernel."""
REDO_FAN = 16
"""Lost rows are redone in this many runs of this many groups. Each run, and each group of one that has any, waits."""
USUAL_ROWS = 1024
"""What a symbolic number of rows is planned for."""
WORTH_SPREADING = 1 << 24
"""Fewer operations take less time than handing them to several devices."""
MANY_ARRAYS = 16
"""On a CPU, the gradient of a concatenation compiles a kernel for each array. From here on the host joins them."""
WORKER_TERMS, ENOUGH_CELLS = 32, 8192
"""A GPU's thread adds up its sum alone, so a longer one is split, unless there are enough to keep all threads busy."""
SMALLEST_BLOCKED_ON_GPU = 512
"""As `SMALLEST_BLOCKED`; a smaller step has too few blocks to share among threads."""
FLOAT32_WORK = 1 << 20
"""A larger program gains little from float32, since its buffer does not fit on the chip either way."""

# The cache.
ENTRIES_PER_OWNER = 64
"""More than the kinds of call that one model or query gets in a loop."""
CACHE_SHARE = 8
"""All entries together keep to this part of the memory."""
