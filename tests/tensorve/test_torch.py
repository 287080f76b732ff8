import copy
import importlib
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorve as tv
from tests.compare import assert_close
from tests.sequences import random_call, random_network

torch = pytest.importorskip("torch")

from tensorve.torch import TorchQuery  # noqa: E402

HMM = tv.chain(3, [[0.9, 0.1], [0.2, 0.8]], emission=[[0.6, 0.4, 0.0], [0.1, 0.2, 0.7]])
STEPS = tuple(tv.copies(HMM, "Z"))
CODES = [[0, -1, 2], [1, 1, -1]]


@pytest.fixture(scope="module")
def layer():
    return TorchQuery(tv.compile(HMM, [*STEPS, STEPS[:2]], tv.copies(HMM, "X")))


def inputs(dtype=torch.float64):
    rng = np.random.default_rng(0)
    return [torch.tensor(rng.normal(size=shape), dtype=dtype, requires_grad=True) for shape in [(2, 3, 2), (2, 2)]]


def answer(query, scores, table):
    return query(CODES, tv.Stacked(STEPS, scores), {"transition": table})


def loss(query, scores, table):
    out = answer(query, scores, table)
    return out.log_evidence.sum() + (out.stack(STEPS[::-1]) ** 2).sum() + out.log(STEPS[:2]).sum()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
def test_values_and_gradients_are_those_of_jax(layer, dtype, tolerance):
    tensors = inputs(dtype)
    value = loss(layer, *tensors)
    value.backward()
    assert value.dtype == tensors[0].grad.dtype == dtype
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        arrays = [tensor.detach().double().numpy() for tensor in tensors]
        expected, gradients = jax.jit(jax.value_and_grad(loss, (1, 2)), static_argnums=0)(layer.query, *arrays)
    assert_allclose(value.item(), expected, rtol=tolerance)
    for tensor, gradient in zip(tensors, gradients, strict=True):
        assert_close(tensor.grad, gradient, tolerance)


def test_first_and_second_derivatives_match_finite_differences(layer):
    def function(*tensors):
        return loss(layer, *tensors)

    assert torch.autograd.gradcheck(function, inputs(), fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs(), fast_mode=True)


def test_function_transforms(layer):
    scores, table = (tensor.detach() for tensor in inputs())

    def log_evidence(table, codes):
        return layer(codes, log_tables={"transition": table}).log_evidence

    codes = torch.tensor(CODES)
    each = torch.func.vmap(torch.func.grad(log_evidence), (None, 0))(table, codes)
    assert_close(each, torch.autograd.functional.jacobian(lambda t: log_evidence(t, codes), table), 1e-12)
    forward, reverse = (f(lambda s: loss(layer, s, table))(scores) for f in (torch.func.jacfwd, torch.func.grad))
    assert_close(forward, reverse, 1e-12)


def test_a_result_reads_like_a_posterior(layer):
    weights = torch.tensor([0.0, -1.0], requires_grad=True)
    out = layer(layer.encode({"X[0]": 2}), [{"Z[1]": weights}, {"Z[2]": [0, 1]}])
    expected = tv.marginals(HMM, list(out), {"X[0]": 2}, {"Z[1]": np.exp([0, -1]), "Z[2]": np.exp([0, 1])})
    assert isinstance(out, tv.Posterior) and out.possible.item() is True
    assert_close(out.flat().detach(), expected.flat(), 1e-6)
    assert out[STEPS[:2]].shape == (2, 2) and out.log("Z[0]").tolist() == [-np.inf, 0]
    assert out.to_dict()["Z[1]"] == pytest.approx(expected.to_dict()["Z[1]"])
    assert "Joint posterior" in out._repr_html_()
    assert layer().log_evidence.dtype == torch.get_default_dtype()


def test_an_impossible_row_leaves_gradients_finite(layer):
    scores = torch.tensor([[0.0, -np.inf], [0.0, 0.0]], requires_grad=True)
    out = layer(torch.tensor([2, -1, -1]), {"Z[0]": scores, "Z[1]": scores.flip(0)})
    assert out.possible.tolist() == [False, True]
    (out.flat() ** 2).sum().backward()
    assert scores.grad.isfinite().all()


def test_half_precision_and_strided_tensors(layer):
    scores = torch.arange(12.0).reshape(2, 2, 3).mT.bfloat16().requires_grad_()
    table = torch.zeros(2).expand(2, 2)
    out = answer(layer, scores, table)
    out.log_evidence.sum().backward()
    assert out.log_evidence.dtype == torch.float32
    assert_close(scores.grad.float(), out.stack(STEPS).detach(), 1e-2)


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.crf = TorchQuery(tv.compile(tv.chain(None, np.ones((3, 3)), kind="markov", final=np.ones(3))))
        self.tables, self.scores = torch.nn.ParameterDict(self.crf.log_tables), torch.nn.Linear(4, 3)

    def forward(self, features, tags, lengths):
        arguments = {"Z": self.scores(features)}, self.tables
        smoothed = self.crf(None, *arguments, lengths=lengths)["Z"]
        return (smoothed**2).sum() - self.crf.log_probability(tags, *arguments, lengths=lengths).sum()


def batch(rows, steps):
    torch.manual_seed(rows)
    return torch.randn(rows, steps, 4), torch.randint(3, (rows, steps, 1)), torch.randint(1, steps + 1, (rows,))


def gradients(module, function, *given):
    return [value := function(*given), *torch.autograd.grad(value, list(module.parameters()))]


@pytest.mark.slow
def test_one_compiled_graph_serves_every_batch_size_and_length():
    from torch._dynamo.testing import CompileCounterWithBackend

    module, counter = pickle.loads(pickle.dumps(copy.deepcopy(Tagger()))), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(module, backend=counter, fullgraph=True, dynamic=True)
    for given in batch(5, 7), batch(2, 11), batch(9, 6):
        for found, expected in zip(*(gradients(module, own, *given) for own in (compiled, module)), strict=True):
            assert_close(found.detach(), expected.detach(), 1e-5)
    assert counter.frame_count == 1


def test_autocast_rounds_the_scores_and_nothing_else():
    module, (features, tags, lengths) = Tagger(), batch(5, 300)
    with torch.autocast("cpu", torch.bfloat16):
        scores = module.scores(features)
        found = module.crf.log_probability(tags, {"Z": scores}, module.tables, lengths=lengths)
        found.sum().backward()
    assert scores.dtype == torch.bfloat16 and found.dtype == torch.float32
    expected = module.crf.log_probability(tags, {"Z": scores.double()}, module.tables, lengths=lengths)
    assert_close(found.detach(), expected.detach(), 1e-5)


@pytest.mark.slow
def test_a_training_step_does_not_start_jax():
    script = (
        "import sys, torch, tensorve as tv, tensorve.torch as bridge; "
        "layer = bridge.TorchQuery(tv.compile(tv.chain(None, [[1, 2], [3, 4]], kind='markov'))); "
        "scores = torch.zeros(2, 3, 2, requires_grad=True); "
        "tags, lengths = torch.zeros(2, 3, 1, dtype=int), list(torch.tensor([3, 2])); "
        "layer.log_probability(tags, {'Z': scores}, lengths=lengths).sum().backward(); "
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def tensors_of(call):
    def convert(array):
        return tv.PerStep(torch.tensor(array.array)) if isinstance(array, tv.PerStep) else torch.tensor(array)

    dicts = ({key: convert(array) for key, array in own.items()} for own in call[1:3])
    return type(call)(torch.tensor(call.codes), *dicts, torch.tensor(call.lengths))


@pytest.mark.parametrize(("backend", "seed"), [("jax", 1), ("numpy", 2), ("jax", 4), ("xla", 5)])
def test_every_method_agrees_with_numpy(backend, seed):
    model = random_network(seed, ("bayesian", "markov")[seed % 2])
    layer, query = TorchQuery(tv.compile(model, backend=backend)), tv.compile(model, backend="numpy")
    call, other = random_call(model, seed, steps=3), random_call(model, seed + 1, steps=3, share=0).without_rubbish()
    asked = {
        "log_probability": lambda q, call, _: q.log_probability(*call),
        "smoothed": lambda q, call, _: q(*call[:3], lengths=call.lengths).log("A"),
        "filtered": lambda q, call, _: q.predict(2, q.filter(*call[:3], lengths=call.lengths).state).flat(),
        "entropy": lambda q, call, _: q.entropy(*call),
        "kl": lambda q, call, other: q.kl(call.keywords(), other._replace(lengths=None).keywords()),
        "mpe": lambda q, call, _: q.mpe(*call).log_probability,
        "top_k": lambda q, call, _: q.top_k(3, *call).log_probability,
        "max_marginals": lambda q, call, _: q.max_marginals(*call)["A"],
        "sample": lambda q, call, _: q.sample(0, *call, n=2) >= 0,
    }
    for name, ask in list(asked.items())[: 1 if backend == "xla" else None]:
        assert_close(ask(layer, tensors_of(call), tensors_of(other)), ask(query, call, other), note=name)


def test_derivatives_of_every_method_match_finite_differences():
    layer, lengths = Tagger().crf, torch.tensor([3, 2])
    tags, fixed = torch.tensor([[0, 1, 2], [2, -1, 0]])[..., None], {"Z": torch.randn(2, 3, 3).double()}

    def function(scores, table):
        given = {"log_likelihoods": {"Z": scores}, "log_tables": {"transition": table}, "lengths": lengths}
        found = [
            layer.log_probability(tags, **given),
            layer.entropy(**given),
            layer.kl(given, {"log_likelihoods": fixed}) + layer.kl({"log_likelihoods": fixed}, given),
            layer.top_k(2, **given).log_probability[:, 1] + layer.mpe(**given).log_probability,
            layer.filter(**given).state.log_carry[:, 0] + layer(**given).log("Z")[:, 1, 0],
        ]
        return torch.cat(found)

    torch.manual_seed(0)
    point = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3, 3), (3, 3))]
    assert torch.autograd.gradcheck(function, point, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, point, fast_mode=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"codes": torch.tensor([0, 3, 0])}, "out of range for 'X\\[1\\]'"),
        ({"codes": torch.tensor([0, 2**32, 0])}, "out of range"),
        ({"codes": torch.zeros(3)}, "expected integers"),
        ({"codes": {name: torch.zeros(2) for name in tv.copies(HMM, "X")}}, "Scores go in the argument after"),
        ({"log_likelihoods": torch.zeros(2)}, "must be a dict .* not Tensor"),
        ({"log_likelihoods": {"Z[0]": torch.tensor([0, np.nan])}}, "is nan"),
        ({"log_likelihoods": {"Z[0]": torch.tensor([True, False])}}, "real logarithms"),
        ({"log_tables": {"transitions": torch.zeros(2, 2)}}, "Did you mean 'transition'"),
        ({"log_tables": {"initial": torch.zeros(3)}}, "has shape"),
    ],
)
def test_bad_arguments(layer, arguments, message):
    with pytest.raises(tv.Error, match=message):
        layer(**arguments)


def test_only_a_query_is_taken():
    with pytest.raises(tv.Error, match="Expected a query"):
        TorchQuery(HMM)


def test_torch_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "tensorve.torch")
    with pytest.raises(tv.Error, match="pip install torch"):
        importlib.import_module("tensorve.torch")
    subprocess.run([sys.executable, "-c", "import sys, tensorve; assert 'torch' not in sys.modules"], check=True)


def test_codes_join_the_scores_on_their_device_and_a_huge_one_is_no_state():
    layer = TorchQuery(tv.compile(tv.example("sprinkler")))
    with pytest.raises(tv.EvidenceError, match="4294967296"):
        layer(torch.tensor([2**32, 0, 0, 0], dtype=torch.uint64))
    assert layer(torch.zeros(4, dtype=torch.int8), {"Wet": torch.zeros(2, device="meta")})["Rain"].is_meta


@pytest.fixture(scope="module")
def crf():
    return TorchQuery(tv.compile(tv.chain(None, [[1, 2], [3, 4]], kind="markov"), backend="numpy"))


def test_no_key_draws_from_the_global_generator(crf):
    def draws(seed):
        torch.manual_seed(seed)
        return crf.sample(None, lengths=8, n=5)

    assert draws(0).shape == (5, 8, 1) and draws(0).equal(draws(0)) and not draws(0).equal(draws(1))


def test_a_compiled_graph_draws_as_a_plain_call_does_with_any_seed(crf):
    from torch._dynamo.testing import CompileCounterWithBackend

    def draws(seed, n):
        return crf.sample(seed, None, {"Z": torch.zeros(8, 2)}, lengths=[n + 4], n=n)

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(draws, backend=counter, fullgraph=True, dynamic=True)
    for given in (5, 2), (5, 2), (6, 2), (6, 3):
        assert compiled(*given).equal(draws(*given))
    assert counter.frame_count == 2 and not draws(5, 2).equal(draws(6, 2))


def test_vmap_over_assignments(crf):
    scores, _ = (tensor.detach() for tensor in inputs())
    for ask in (
        lambda own: crf.mpe(None, {"Z": own}).codes,
        lambda own: crf.top_k(3, None, {"Z": own}).codes,
        lambda own: crf.sample(None, None, {"Z": own * 1e4}, n=2),
    ):
        assert torch.func.vmap(ask, randomness="different")(scores).equal(ask(scores))
    in_blocks = TorchQuery(tv.compile(crf.query.model, backend="numpy", memory_limit=2e5))
    each = torch.func.vmap(lambda _: in_blocks.sample(0, lengths=4, n=500), randomness="different")(scores)
    assert not each[0].equal(each[1])


def test_lists_and_labels_of_tensors_keep_their_gradients(crf):
    (scores, table), lengths = inputs(), torch.tensor([3, 2])

    def gradient(own, rows, lengths):
        out = crf(None, {"Z": own}, {"transition": rows}, lengths=lengths)
        return torch.cat([part.ravel() for part in torch.autograd.grad(out.log_evidence.sum(), (scores, table))])

    expected = gradient(scores, table, lengths)
    assert_close(gradient(list(scores), [list(row) for row in table], list(lengths)), expected)
    assert_close(gradient({"1": scores[..., 1], "0": scores[..., 0]}, tuple(table), [3, lengths[1]]), expected)
    with pytest.raises(tv.EvidenceError, match=r"shapes \(3, 2\) and \(2, 2\)"):
        crf(None, {"Z": [scores[0], scores[1, :2]]})
