"""kcall.jax.custom_call on one device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, axpy, compiled, count_calls, lowered, normal, other_ops, rmsnorm, rmsnorm_backward

import kcall
import kcall.jax

X, GAMMA, STACK = normal(6, 24), normal(24), normal(3, 6, 24)


@pytest.fixture(scope="module")
def forward():
    return compiled(rmsnorm, "f32[b,24]", "f32[24]")


@pytest.fixture(scope="module")
def norm(forward):
    return kcall.jax.custom_call(forward, backward=compiled(rmsnorm_backward, "f32[b,24]", "f32[24]", "f32[b,24]"))


def gradient(f):
    return jax.grad(lambda x, gamma: jnp.sin(f(x, gamma)).sum(), (0, 1))


def test_eagerly_and_under_jit_at_any_batch_size(norm):
    for x in (X, X[:1]):
        assert_close(norm(x, GAMMA), rmsnorm(x, GAMMA))
        assert_close(jax.jit(norm)(x, GAMMA), rmsnorm(x, GAMMA))
    assert count_calls(lowered(norm, X, GAMMA)) == 1


def test_the_backward_program_gives_the_gradient(norm):
    assert_close(gradient(norm)(X, GAMMA), gradient(rmsnorm)(X, GAMMA))
    got, want = (jax.vmap(gradient(f), (0, None))(STACK, GAMMA) for f in (norm, rmsnorm))
    assert_close(got, want)


def masked(x, keep):
    return x * keep, keep + 1


def masked_backward(x, keep, dy):
    return dy * keep


def test_integers_have_no_cotangents_or_gradients():
    keep = np.arange(24, dtype=np.int32)
    backward = compiled(masked_backward, "f32[24]", "i32[24]", "f32[24]")
    call = kcall.jax.custom_call(compiled(masked, "f32[24]", "i32[24]"), backward=backward)
    assert_close(jax.grad(lambda x: call(x, keep)[0].sum())(GAMMA), np.float32(keep))


def test_a_missing_or_wrong_backward_program_is_refused(forward):
    with pytest.raises(ValueError, match=r"give kcall\.jax\.custom_call a backward program"):
        gradient(kcall.jax.custom_call(forward))(X, GAMMA)
    with pytest.raises(ValueError, match=r"must be .*\(f32\[b,24\], f32\[24\], f32\[b,24\]\) ->"):
        kcall.jax.custom_call(forward, backward=forward)


def test_vmap_joins_an_independent_dimension(norm):
    mapped = jax.vmap(norm, (1, None))
    assert_close(mapped(STACK, GAMMA), rmsnorm(STACK.transpose(1, 0, 2), GAMMA))
    assert other_ops(lowered(mapped, STACK, GAMMA)) <= {"reshape", "transpose"}


def test_vmap_loops_where_it_cannot_join(norm):
    assert_close(jax.vmap(norm, (None, 0))(X, STACK[0]), rmsnorm(X, STACK[0][:, None]))
    fixed = kcall.jax.custom_call(compiled(rmsnorm, "f32[6,24]", "f32[24]"))
    assert_close(jax.vmap(fixed, (0, None))(STACK, GAMMA), rmsnorm(STACK, GAMMA))
    running = kcall.jax.custom_call(compiled(jax.lax.cumsum, "f32[n]"))
    assert_close(jax.vmap(running)(X), X.cumsum(1))


def test_wrong_operands_are_refused_while_tracing(norm):
    with pytest.raises(ValueError, match=r"operand 1.*f32\[23\]"):
        jax.eval_shape(norm, X, GAMMA[1:])
    with pytest.raises(TypeError, match=r"expected a kcall\.Program"):
        kcall.jax.custom_call(rmsnorm)


def test_a_program_without_code_for_the_platform_fails_cleanly():
    call = kcall.jax.custom_call(kcall.jax.op(axpy).compile(X, X, targets=["sm_90"]))
    with pytest.raises(RuntimeError, match="cpu cannot run"):
        call(X, X).block_until_ready()


def test_the_module_s_donation_becomes_aliasing():
    call = kcall.jax.custom_call(kcall.compile(jax.jit(axpy, donate_argnums=1).lower(X, X).as_text(), targets=["cpu"]))
    assert "operand_index = 1" in lowered(call, X, X)
    y = jnp.array(X)
    assert_close(call(X, y), 3 * X)
    assert_close(y, X)


def test_an_export_with_a_symbolic_batch(norm):
    exported = jax.export.export(jax.jit(norm))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("r, 24"), "f4"), GAMMA)
    assert_close(exported.call(X, GAMMA), rmsnorm(X, GAMMA))
