"""Learns a network's tables from cases that are spread over every device of every host.

Run it as it is on one machine. On a cluster that JAX recognises (Slurm, Open MPI, Kubernetes, Cloud TPU), start it once
on each host with `--cluster`. Elsewhere give each process `--cluster HOST:PORT COUNT INDEX`.
"""

import sys

import jax
import numpy as np

import tensorve as tv

if "--cluster" in sys.argv:
    place = sys.argv[sys.argv.index("--cluster") + 1 :]
    jax.distributed.initialize(*place[:1], *map(int, place[1:]), coordinator_bind_address=next(iter(place), None))

mesh = jax.make_mesh((jax.device_count(),), ("rows",), (jax.sharding.AxisType.Auto,))
model = tv.example("sprinkler")
query = tv.compile(model, targets=[])

# Each host makes only its own cases, with a fifth of the cells missing.
cases = tv.sample(model, 4000 * jax.local_device_count(), seed=jax.process_index())
cases[np.random.default_rng([1, jax.process_index()]).random(cases.shape) < 0.2] = -1
codes = jax.make_array_from_process_local_data(jax.NamedSharding(mesh, jax.P("rows")), cases)


@jax.jit
def step(tables, codes):
    loss, gradient = jax.value_and_grad(lambda tables: -query(codes, log_tables=tables).log_evidence.mean())(tables)
    return jax.tree.map(lambda table, slope: table - 4 * slope, tables, gradient), loss


tables = {name: np.zeros(table.shape, np.float32) for name, table in model.tables.items()}
for _ in range(60):
    tables, loss = jax.block_until_ready(step(tables, codes))

if jax.process_index() == 0:
    rain = np.exp(np.asarray(tables["Rain"], float))
    print(f"{len(codes):,} cases on {jax.device_count()} devices of {jax.process_count()} hosts; loss {loss:.4f}")
    print("P(Rain | Cloudy), learned:", (rain / rain.sum(axis=1, keepdims=True)).round(2).tolist())
    print("P(Rain | Cloudy), true:   ", model.tables["Rain"].tolist())
