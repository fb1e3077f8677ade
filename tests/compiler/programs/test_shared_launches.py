"""Independent kernels share a GPU's launch, and give what they would give alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

import kcall

SHAPES = [(64, 64), (64,), (3, 1000), (), (1001,), (33, 257)]


@pytest.fixture(params=["sm_90"])
def gpu(cuda):
    """The GPU kit picks its tests by their target."""
    return cuda


def compiled(function, *operands, target="sm_90", **options):
    module = jax.jit(function, keep_unused=True, **options).lower(*operands).as_text()
    return kcall.compile(module, targets=[target])


def steps(program):
    return program.describe()["executables"][0]["steps"]


def on(device, *operands):
    return [kcall.asarray(x, device=device) for x in jax.tree.leaves(operands)]


def draw(rng, shapes):
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def momentum_step(weights, speeds, gradients, xp=jnp):
    scale = 1 / xp.maximum(xp.sqrt(sum((g * g).sum() for g in gradients)), 1)
    speeds = [0.9 * v + scale * g for v, g in zip(speeds, gradients, strict=True)]
    return [w - 0.1 * v for w, v in zip(weights, speeds, strict=True)], speeds


@pytest.mark.parametrize(("target", "device", "copies", "most"), [("sm_90", "cuda", 18, 4), ("spirv", "opencl", 3, 8)])
def test_a_clipped_step_works_in_place_in_a_few_launches(request, rng, target, device, copies, most):
    """The updates have more buffers than one launch can pass."""
    request.getfixturevalue(device)
    operands = [draw(rng, SHAPES * copies) for _ in range(3)]
    program = compiled(momentum_step, *operands, target=target, donate_argnums=(0, 1))
    assert len(steps(program)) <= most
    tensors = on(device, operands)
    state = tuple(tensors[: 2 * len(operands[0])])
    program(*tensors, out=state)
    for got, want in zip(state, jax.tree.leaves(momentum_step(*operands, np)), strict=True):
        assert_allclose(got.numpy(), want, rtol=1e-5, atol=1e-6)


def test_kernels_of_any_kind_keep_their_bits(gpu, rng):
    kinds = [
        (jnp.sum, (8192,)),
        (jnp.sum, (50,)),
        (jax.nn.softmax, (9, 1000)),
        (lambda x: x.sum(0), (200, 48)),
        (lambda x: x.cumsum(1), (5, 300)),
        (lambda x: jnp.tanh(x.T), (70, 90)),
        (jnp.exp, (4099,)),
    ]
    operands = draw(rng, [shape for _, shape in kinds])
    program = compiled(lambda *xs: [f(x) for (f, _), x in zip(kinds, xs, strict=True)], *operands)
    assert len(steps(program)) == 1
    for got, (function, _), x in zip(program(*on(gpu, operands)), kinds, operands, strict=True):
        assert_array_equal(got.numpy(), compiled(function, x)(*on(gpu, x)).numpy())


def test_the_norms_of_tensors_of_odd_size_share_a_launch(gpu, rng):
    operands = draw(rng, [(5001,), (7, 1111), (12_345,)])
    program = compiled(lambda *xs: [(x * x).sum() for x in xs], *operands)
    assert len(steps(program)) == 1
    for got, x in zip(program(*on(gpu, operands)), operands, strict=True):
        assert_allclose(got.numpy(), (x * x).sum(), rtol=1e-5)


def test_kernels_with_clusters_share_a_launch(gpu, rng):
    operands = draw(rng, [(2, 65536)] * 3)
    program = compiled(lambda *xs: [x - x.max(1, keepdims=True) for x in xs], *operands)
    (launch,) = steps(program)
    assert launch["variants"][0]["cluster_blocks"] > 1
    for got, x in zip(program(*on(gpu, operands)), operands, strict=True):
        assert_array_equal(got.numpy(), x - x.max(1, keepdims=True))


def test_a_result_still_overwrites_what_another_kernel_reads(gpu, rng):
    (x,) = draw(rng, [(300, 40)])
    program = compiled(lambda x: (x[::-1][:7] + 1, 2 * x), x)
    assert len(steps(program)) == 2
    head, whole = on(gpu, np.empty((7, 40), np.float32), x)
    program(whole, out=(head, whole))
    assert_array_equal(head.numpy(), x[::-1][:7] + 1)
    assert_array_equal(whole.numpy(), 2 * x)


@pytest.mark.parametrize("result", [0, 1])
def test_no_result_overwrites_what_its_launch_reads_elsewhere(gpu, rng, result):
    x, y = draw(rng, [(5000,)] * 2)
    program = compiled(lambda x, y: (x + 1, 2 * y), x, y)
    assert len(steps(program)) == 1
    tensors, out = on(gpu, x, y), on(gpu, x, y)
    out[result] = tensors[1 - result]
    with pytest.raises(ValueError, match="overlap"):
        program(*tensors, out=tuple(out))


def test_the_state_of_a_hosts_loop_is_not_copied():
    def iterate(a, b, c):
        def step(_, state):
            a, b, c = state
            return a.cumsum() + b[:1], b * 0.5, c + 1

        return lax.fori_loop(0, 20, step, (a, b, c))

    program = compiled(iterate, *(np.zeros(n, np.float32) for n in (300, 4000, 77)))
    (loop,) = [step for step in steps(program) if step["kind"] == "counted_loop"]
    assert [step["kind"] for step in loop["body"]] == ["launch", "launch"]


def test_waiting_kernels_hold_little_workspace():
    def chains(*xs):
        return [x / jnp.exp(x.T).sum() + jnp.exp(x.T)[::-1] for x in xs]

    program = compiled(chains, *[jax.ShapeDtypeStruct((2048, 2048), np.float32)] * 20)
    assert int(program.describe()["executables"][0]["workspace_bytes"]) < 5 * 2048 * 2048 * 4 + 2**20


def test_parts_of_symbolic_size_may_be_empty(gpu, rng):
    shapes = jax.export.symbolic_shape("a, b, c")
    function = jax.jit(lambda x, y, z: (x[1:] + 1, y[1:] * 2, z[1:] - 3))
    module = jax.export.export(function)(*(jax.ShapeDtypeStruct((n,), np.float32) for n in shapes)).mlir_module()
    program = kcall.compile(module, targets=["sm_90"])
    assert len(steps(program)) == 1
    for sizes in [(1, 700, 3000), (700, 1, 2), (3000, 700, 1), (1, 1, 1)]:
        operands = draw(rng, sizes)
        for got, want in zip(program(*on(gpu, operands)), function(*operands), strict=True):
            assert_array_equal(got.numpy(), want)
