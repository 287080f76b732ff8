"""Real networks against answers that other programs computed."""

import gzip
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv

NETWORKS = """alarm andes asia barley cancer child diabetes earthquake hepar2 insurance link mildew munin munin1
pathfinder pigs survey water""".split()  # noqa: SIM905
# JAX 0.10 on a CPU miscompiles these two when they are written as one operation for each step.
ALSO_AS_XLA = "insurance", "andes"
ALSO_AS_KERNEL = "alarm", "hepar2", "insurance", "pathfinder", "water"
SLOW = "barley", "diabetes", "link", "mildew", "munin", "munin1", *ALSO_AS_XLA, *ALSO_AS_KERNEL[1:]


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in NETWORKS])
def test_a_network_of_the_bnlearn_repository(name, data):
    model = tv.read(data / "networks" / f"{name}.bif.gz")
    cases = json.loads(gzip.decompress((data / "answers" / f"{name}.json.gz").read_bytes()))
    expected = np.array([np.concatenate([case["marginals"][v] for v in model.variables]) for case in cases])
    log_evidence, best = (np.array([case[key] for case in cases]) for key in ("log_evidence", "mpe_log_probability"))

    def check(out, rows, tolerance):
        assert_allclose(out.flat(), expected[rows], atol=tolerance, rtol=0)
        assert (abs(out.log_evidence - log_evidence[rows]) <= tolerance * np.maximum(1, abs(log_evidence[rows]))).all()

    query = tv.compile(model, backend="numpy")
    codes = query.encode([case["evidence"] for case in cases])
    check(query(codes), slice(None), 1e-10)
    for backend in "jax", *["xla"] * (name in ALSO_AS_XLA), *["cuda"] * (name in ALSO_AS_KERNEL):
        check(tv.compile(model, backend=backend, optimize=query.plan)(codes), slice(None), 1e-5)
    check(tv.marginals(model, evidence=cases[-1]["evidence"]), -1, 1e-10)

    found, last = query.mpe(codes), tv.mpe(model, cases[-1]["evidence"])
    assignments = np.vstack([found.codes, query.encode(last.assignment)])
    scores = sum(np.log(f.values[tuple(assignments[:, s].T)]) for f, s in zip(model.factors, model.scopes, strict=True))
    assert ((found.codes == codes) | (codes < 0)).all() and last.assignment.items() >= cases[-1]["evidence"].items()
    assert_allclose([scores, [*found.log_probability, last.log_probability]], [[*best, best[-1]]] * 2, rtol=1e-10)


@pytest.mark.parametrize(
    "name", ["Promedus_11", "Pedigree_11", "Segmentation_11", "Alchemy_11", "DBN_11", "CSP_13", "Grids_13"]
)
def test_an_instance_of_the_uai_competition(name, data, cli):
    """The published marginals have six decimals, and log10 Z six digits."""
    path = data / "uai" / name
    for task, tolerance in ("MAR", {"atol": 1e-6, "rtol": 0}), ("PR", {"rtol": 5e-6}):
        found = cli("solve", f"{path}.uai.gz", "--evidence-file", f"{path}.uai.evid", "--task", task).out.split()
        published = path.with_suffix(f".uai.{task}").read_text().split()
        assert found[0] == published[0]
        assert_allclose(np.array(found[1:], float), np.array(published[1:], float), **tolerance)
