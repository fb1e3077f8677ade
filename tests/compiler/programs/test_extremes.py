"""Valid modules of unusual shapes compile within bounds on time and memory, or get an error that names the limit."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal


def tensor(*dims, element="f32"):
    return f"tensor<{''.join(f'{dim}x' for dim in dims)}{element}>"


SCALAR = tensor()


def module(parameters, lines, results):
    """The parameters and results map names to types."""
    types, body = ", ".join(results.values()), "\n".join(lines)
    return f"""func.func @main({", ".join(f"{name}: {type}" for name, type in parameters.items())}) -> ({types}) {{
      %zero = stablehlo.constant dense<0.0> : {SCALAR}
      {body}
      return {", ".join(results)} : {types}
    }}"""


def reduce(name, operand, axis, dims):
    types = f"({tensor(*dims)}, {SCALAR}) -> {tensor(dims[1 - axis])}"
    return (
        f"{name} = stablehlo.reduce({operand} init: %zero) applies stablehlo.add across dimensions = [{axis}] : {types}"
    )


def chain(op, count, type, arity=1):
    lines = [f"%x{i + 1} = {op} {', '.join([f'%x{i}'] * arity)} : {type}" for i in range(count)]
    return module({"%x0": type}, lines, {f"%x{count}": type})


def sibling_sums(count):
    matrix, lines = tensor(200, 256), []
    for i in range(count):
        lines += [
            f"%c{i} = stablehlo.constant dense<{i}.5> : {matrix}",
            f"%a{i} = stablehlo.add %x, %c{i} : {matrix}",
            reduce(f"%s{i}", f"%a{i}", 0, (200, 256)),
        ]
    return module({"%x": matrix}, lines, {f"%s{i}": tensor(256) for i in range(count)})


def many_results(count):
    vector = tensor(9)
    lines = [f"%c{i} = stablehlo.constant dense<{i}.5> : {vector}" for i in range(count)]
    lines += [f"%y{i} = stablehlo.add %x, %c{i} : {vector}" for i in range(count)]
    return module({"%x": vector}, lines, {f"%y{i}": vector for i in range(count)})


def hoisted_operands(parts, each):
    """A concatenation of broadcasts, each of a sum of its own operands."""
    column, matrix, lines = tensor(7), tensor(7, 2), []
    for j in range(parts):
        lines += [
            f"%s{j}_{i} = stablehlo.add %x{j}_{i}, %{'s' if i > 1 else 'x'}{j}_{i - 1} : {column}"
            for i in range(1, each)
        ]
        lines += [f"%b{j} = stablehlo.broadcast_in_dim %s{j}_{each - 1}, dims = [0] : ({column}) -> {matrix}"]
    names, result = ", ".join(f"%b{j}" for j in range(parts)), tensor(7, 2 * parts)
    lines += [f"%y = stablehlo.concatenate {names}, dim = 1 : ({', '.join([matrix] * parts)}) -> {result}"]
    return module({f"%x{j}_{i}": column for j in range(parts) for i in range(each)}, lines, {"%y": result})


def permutations(rank):
    return [random.Random(seed).sample(range(rank), rank) for seed in range(8)]


def shuffles(rank):
    """Each reshape makes the index before it a part of the index along every axis."""
    dims, lines = [2, 3] * (rank // 2), []
    first = tensor(*dims)
    for i, order in enumerate(permutations(rank)):
        moved = [dims[axis] for axis in order]
        lines += [
            f"%t{i} = stablehlo.transpose %x{i}, dims = {order} : ({tensor(*dims)}) -> {tensor(*moved)}",
            f"%x{i + 1} = stablehlo.reshape %t{i} : ({tensor(*moved)}) -> {tensor(*moved[::-1])}",
        ]
        dims = moved[::-1]
    return module({"%x0": first}, lines, {"%x8": tensor(*dims)})


def tiles(levels):
    """Each level reads the one before in three places, through a broadcast that makes it look cheap."""
    dims, lines = [2], []
    for i in range(levels):
        wide, axes = tensor(*dims, 2), list(range(len(dims)))
        lines += [f"%b{i} = stablehlo.broadcast_in_dim %x{i}, dims = {axes} : ({tensor(*dims)}) -> {wide}"]
        dims = [3 * dims[0], *dims[1:], 2]
        types = f"({wide}, {wide}, {wide}) -> {tensor(*dims)}"
        lines += [f"%x{i + 1} = stablehlo.concatenate %b{i}, %b{i}, %b{i}, dim = 0 : {types}"]
    return module({"%x0": tensor(2)}, lines, {f"%x{levels}": tensor(*dims)})


def variadic_reduce(count, steps=1):
    """Each result depends on the next, so they cannot be taken apart."""

    def listed(pattern):
        return ", ".join(pattern.format(i) for i in range(count))

    matrix, column = tensor(8, 64), tensor(8)
    region = [
        f"%r{step + 1}_{i} = stablehlo.subtract %r{step}_{(i + 1) % count}, %b{i} : {SCALAR}"
        for step in range(steps)
        for i in range(count)
    ]
    lines = [
        f'%y:{count} = "stablehlo.reduce"({listed("%x{}")}, {listed("%zero")}) ({{',
        f"^bb0({listed('%r0_{}: ' + SCALAR)}, {listed('%b{}: ' + SCALAR)}):",
        *region,
        f"stablehlo.return {listed(f'%r{steps}_{{}}')} : {listed(SCALAR)}",
        f"}}) {{dimensions = array<i64: 1>}} : ({listed(matrix)}, {listed(SCALAR)}) -> ({listed(column)})",
    ]
    return module({f"%x{i}": matrix for i in range(count)}, lines, {f"%y#{i}": column for i in range(count)})


def pad(operand, result, low, high, interior):
    line = f"%y = stablehlo.pad %x, %zero, low = {low}, high = {high}, interior = {interior}"
    return module({"%x": operand}, [f"{line} : ({operand}, {SCALAR}) -> {result}"], {"%y": result})


def huge_workspace():
    types = ", ".join([tensor(2**48, element="f64")] * 9000)
    call = f"%y:9000 = stablehlo.custom_call @f() {{api_version = 4 : i32, has_side_effect = true}} : () -> ({types})"
    return module({}, [call], {"%zero": SCALAR})


def nested_branches(depth):
    vector = tensor(4)
    body = f"%y = stablehlo.negate %x : {vector}"
    for level in range(depth):
        inner, outer = "%y" + str(level or ""), f"%y{level + 1}"
        branches = f"{{ {body}\n stablehlo.return {inner} : {vector} }}, {{ stablehlo.return %x : {vector} }}"
        body = f'{outer} = "stablehlo.case"(%i) ({branches}) : (tensor<i32>) -> {vector}'
    return module({"%x": vector, "%i": "tensor<i32>"}, [body], {f"%y{depth}": vector})


@pytest.fixture
def kcompile(tmp_path):
    """Gives what it printed. The cap on processor time is there to end a hang, and is far above any case's need."""

    def kcompile(source, target, status=0, output="op.kx", options=(), megabytes=2048):
        limits = ["prlimit", f"--as={megabytes << 20}", "--cpu=60"]
        command = [*limits, "kcompile", "-", "-o", tmp_path / output, "--target", target, *options]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr

    return kcompile


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (shuffles(12), "x86-64-v3"),
        (tiles(14), "x86-64-v3"),
        (chain("stablehlo.multiply", 1400, tensor(512, 1001, element="f8E5M2"), arity=2), "x86-64-v3"),
        (chain("stablehlo.sine", 45, tensor(512, 8192, element="f16")), "sm_90"),
    ],
    ids=["shuffles", "tiles", "emulated floats", "costly vectors"],
)
def test_code_stays_small(kcompile, tmp_path, source, target):
    kcompile(source, target, output="op.ll", options=["--dump", tmp_path])
    assert max(path.stat().st_size for path in tmp_path.glob("*.ll")) < 2_000_000


def test_one_kernel_takes_on_few_sums(kcompile, tmp_path):
    kcompile(sibling_sums(40), "sm_90", output="op.ptx")
    assert len(re.findall(r"\.entry \w+_\d+\(", (tmp_path / "op.ptx").read_text())) == 3


@pytest.mark.parametrize("source", [many_results(200), hoisted_operands(16, 10)], ids=["results", "operands"])
def test_kernels_keep_to_the_parameters_that_spirv_allows(kcompile, tmp_path, source):
    kcompile(source, "spirv", output="op.spv")
    subprocess.run(["spirv-val", tmp_path / "op.spv"], check=True)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (variadic_reduce(129), "cpu", "reduce has 129 results, and the limit is 128"),
        (variadic_reduce(1, steps=2001), "cpu", "reduce comes to 2001 ops, and the limit is 2000"),
        (variadic_reduce(64), "spirv", "reduce needs 256 parameters, and spirv allows 255"),
        (chain("stablehlo.tanh", 4097, tensor(3, element="complex<f32>")), "cpu", "more than 4096 complex or special"),
        (pad(tensor(*"?" * 10), tensor(*"?" * 10), [1] * 10, [0] * 10, [0] * 10), "cpu", "too complicated"),
        (huge_workspace(), "cpu", "a workspace of over 2^63 bytes"),
    ],
    ids=["results", "region", "parameters", "formulas", "polynomial", "workspace"],
)
def test_a_limit_is_named(kcompile, source, target, message):
    assert message in kcompile(source, target, status=1)


def test_running_out_of_memory_is_an_error(kcompile):
    source = chain("stablehlo.power", 4000, tensor(3, element="complex<f32>"), arity=2)
    assert "the compiler ran out of memory" in kcompile(source, "cpu", status=1, megabytes=200)


def test_the_caller_needs_little_stack():
    script = """
import sys, threading, kcall
source, programs = sys.stdin.read(), []
threading.stack_size(64 * 1024)
thread = threading.Thread(target=lambda: programs.append(kcall.compile(source, targets=["cpu", "sm_90"])))
thread.start()
thread.join()
assert programs
"""
    subprocess.run([sys.executable, "-c", script], input=nested_branches(60), text=True, check=True)


def test_shuffles_that_are_cut_into_kernels_stay_right(main_machine):
    x = np.arange(6**4, dtype=np.float32).reshape([2, 3] * 4)
    want = x
    for order in permutations(8):
        want = want.transpose(order)
        want = want.reshape(want.shape[::-1])
    assert_array_equal(main_machine.run(shuffles(8), x)[0], want)


def test_operands_that_are_cut_into_kernels_stay_right(main_machine, rng):
    x = rng.integers(-9, 9, (8, 10, 7)).astype(np.float32)
    assert_array_equal(main_machine.run(hoisted_operands(8, 10), *x.reshape(-1, 7))[0], x.sum(1).T.repeat(2, 1))


def test_padding_can_be_wider_than_32_bits(main_machine):
    source = pad(tensor(3), tensor(5), [2 - 2**32], [2 - 2**32], [2**32 - 1])
    assert main_machine.run(source, np.float32([1, 2, 3]))[0].tolist() == [0, 0, 2, 0, 0]


def test_a_stride_can_be_wider_than_32_bits(main_machine):
    window = f"""%y = "stablehlo.reduce_window"(%x, %zero) ({{
      ^bb0(%a: {SCALAR}, %b: {SCALAR}):
        %sum = stablehlo.add %a, %b : {SCALAR}
        stablehlo.return %sum : {SCALAR}
      }}) {{window_dimensions = array<i64: 2>, window_strides = array<i64: {2**32}>,
            padding = dense<[[0, {2**32}]]> : tensor<1x2xi64>}} : ({tensor(3)}, {SCALAR}) -> {tensor(2)}"""
    source = module({"%x": tensor(3)}, [window], {"%y": tensor(2)})
    assert main_machine.run(source, np.float32([1, 2, 4]))[0].tolist() == [3, 0]
