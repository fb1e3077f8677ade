"""Holds kcompile to the limits in docs/ops.md, with its memory and processor time capped."""

import itertools
import os
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from kcompile_command import kcompile

import kcall
from kcall._signature import Type

PAGE = Path(__file__).parents[2] / "docs/ops.md"
T = "tensor<4xf32>"
# ASan cannot start under a limit on address space.
SANITIZED = "ASAN_OPTIONS" in os.environ


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limit(what):
    """The figure in the manual's row that starts with `what`."""
    return int(re.search(rf"^\| {what}[^|]*\| ([\d,]+)", PAGE.read_text(), re.MULTILINE)[1].replace(",", ""))


def capped(source, status, gigabytes=2, **options):
    if source is not None:
        Path("op.mlir").write_bytes(source.encode() if isinstance(source, str) else source)
    caps = ["--cpu=300"] if SANITIZED else [f"--as={int(gigabytes * 2**30)}", "--cpu=30"]
    input = "-" if options else "op.mlir"
    message = kcompile(f"{input} -o op.kx --target cpu", status, under=["prlimit", "--core=0", *caps], **options)
    assert Path("op.kx").exists() == (status == 0)
    Path("op.mlir").unlink(missing_ok=True)
    return message


def refusal(source, **options):
    return capped(source, 1, **options)


def program(source):
    capped(source, 0)
    loaded = kcall.load("op.kx")
    Path("op.kx").unlink()
    return loaded


def function(body, name="main", result="%x"):
    return f"func.func @{name}(%x: {T}) -> {T} {{\n{body}\nreturn {result} : {T}\n}}\n"


def call(result, callee, operand="%x"):
    return f"{result} = call @{callee}({operand}) : ({T}) -> {T}\n"


def with_attribute(text, aliases=""):
    return aliases + function(f"%y = stablehlo.abs %x {{a = {text}}} : {T}")


def brackets(depth):
    return with_attribute("[" * (depth - 2) + "]" * (depth - 2))


def call_chain(depth):
    callers = (function(call("%y", f"f{i + 1}"), f"f{i}" if i else "main", "%y") for i in range(depth - 1))
    return "".join(callers) + function("", f"f{depth - 1}")


def regions(depth):
    body = '"stablehlo.case"(%i) ({' * depth + "stablehlo.return }) : (tensor<i32>) -> ()\n" * depth
    return f"func.func @main(%i: tensor<i32>) {{ {body} return }}"


def inlined_ops(count):
    """Each call of @f comes to 1,000 ops."""
    calls, rest = divmod(count - 1, 1000)
    ops = [f"%y{i} = stablehlo.abs %x : {T}\n" for i in range(1000)]
    main = "".join([*(call(f"%c{i}", "f") for i in range(calls)), *ops[:rest]])
    return function(main) + function("".join(ops[:998]), "f")


def taking(*types):
    return f"func.func @main({', '.join(f'%a{i}: {type}' for i, type in enumerate(types))}) {{ return }}"


def rank(count):
    return taking(f"tensor<{'1x' * count}f32>")


def tuple_parts(count):
    """The tuple itself is one."""
    return taking(f"tuple<{', '.join(['!stablehlo.token'] * (count - 1))}>")


def unknown_dimensions(count):
    return taking(*[f"tensor<{'?x' * 16}f32>"] * (count // 16), f"tensor<{'?x' * (count % 16)}f32>")


@pytest.mark.parametrize(
    ("row", "make", "cause"),
    [
        ("Ops", inlined_ops, "more than {} ops once its calls are inlined"),
        ("Nesting", brackets, "brackets nest more than {} deep"),
        ("Depth of calls", call_chain, "calls nest more than {} deep"),
        ("Depth of regions", regions, "regions nest more than {} deep"),
        ("Rank", rank, "the limit is {}"),
        ("Parts of a tuple", tuple_parts, "a tuple has more than {} parts"),
        ("Unknown dimensions", unknown_dimensions, "more than {} dimensions are unknown"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_limit_is_exact(row, make, cause):
    program(make(limit(row)))
    assert cause.format(limit(row)) in refusal(make(limit(row) + 1))


def test_the_size_of_the_source():
    size = limit("Source") << 30
    with open("op.mlir", "wb") as file:
        file.truncate(size + 1)
    assert f"larger than {size} bytes" in refusal(None, gigabytes=1)
    with open("/dev/zero") as endless:
        assert f"larger than {size} bytes" in refusal(None, gigabytes=3, stdin=endless)


@pytest.mark.parametrize("op", ["return\n", "a.b\n", '"a.b"():()->()\n'])
def test_too_many_ops_are_refused_before_they_are_parsed(op):
    assert f"more than {limit('Ops')} ops" in refusal(op * (limit("Ops") + 1), gigabytes=1)


def test_too_many_tokens_are_refused_before_they_are_parsed():
    source = with_attribute(f"dense<[{'1,' * limit('Tokens')}1]>")
    assert f"more than {limit('Tokens')} tokens" in refusal(source, gigabytes=1)


def integer(value):
    """As MLIR's bytecode writes one."""
    return bytes([value << 1 | 1]) if value < 128 else b"\0" + value.to_bytes(8, "little")


def bytecode(block):
    """A file with the op a.a, which `block` refers to as 0, and one location."""
    sections = {
        0: integer(1) + integer(2) + b"a\0",
        1: b"".join(map(integer, [1, 0, 1, 0, 1, 0])),
        3: b"".join(map(integer, [1, 0, 0, 1, 0])),
        4: block,
    }
    header = b"ML\xefR" + integer(6) + b"StableHLO_v1.0.0\0"
    return header + b"".join(bytes([id]) + integer(len(data)) + data for id, data in sections.items())


def test_the_limits_of_bytecode():
    def flat(ops):
        return bytecode(integer(2 * ops) + (integer(0) + b"\0" + integer(0)) * ops)

    def nested(depth):
        holder = integer(2) + integer(0) + b"\x10" + b"".join(map(integer, [0, 2, 1, 0]))
        return bytecode(holder * depth + integer(0))

    assert "found a.a" in refusal(flat(1000))
    assert f"more than {limit('Ops')} ops" in refusal(flat(limit("Ops") + 1))
    assert "found a.a" in refusal(nested(limit("Nesting")))
    assert "regions nest more than" in refusal(nested(limit("Nesting") + 1))
    assert "regions nest more than" in refusal(nested(100_000))


@pytest.mark.parametrize("cycle", [["main"], ["main", "f", "g"]])
def test_recursion_is_refused(cycle):
    source = "".join(function(call("%y", callee), name) for name, callee in itertools.pairwise([*cycle, "main"]))
    assert "@main calls itself, and recursion is not supported" in refusal(source)


def doubling_calls(depth):
    """Adds 1 to its operand 2**depth times."""
    callers = (
        function(call("%y", f"f{i + 1}") + call("%z", f"f{i + 1}", "%y"), f"f{i}" if i else "main", "%z")
        for i in range(depth)
    )
    add = f"%c = stablehlo.constant dense<1.0> : {T}\n%y = stablehlo.add %x, %c : {T}"
    return "".join(callers) + function(add, f"f{depth}", "%y")


def aliases(first, next, count):
    """`next` defines an alias from the one before, which it calls @."""
    name = first.split()[0][:-1]
    return f"{first}\n" + "".join(f"{name}{i + 1} = {next.replace('@', f'{name}{i}')}\n" for i in range(count))


LONG_TYPE = f'!t0 = !a.b<"{"c" * 100_000}">'
EXPANDING = {
    "doubling_calls": (doubling_calls(60), "ops once its calls are inlined"),
    "deep_aliases": (aliases("#a0 = []", "[@]", 100_000), "expands too far"),
    "doubling_aliases": (aliases("!t0 = tuple<>", "tuple<@, @>", 60), "expands too far"),
    "doubling_locations": (aliases("#a0 = loc(unknown)", "loc(callsite(@ at @))", 60), "expands too far"),
    "doubling_behind_strings": (aliases('#a0 = ""', '"" : tuple<tensor<f32, @>, tensor<f32, @>>', 60), "too far"),
    "doubling_a_long_type": (aliases(LONG_TYPE, "tuple<@, @>", 15) + taking("(!t15) -> ()"), "expands too far"),
    "an_alias_used_often": (f"{LONG_TYPE}\n" + taking(f"({'!t0, ' * 100_000}f32) -> ()"), "expands too far"),
    "nesting_behind_a_comment": (with_attribute("#a.b<//>, b = " + "[" * 100_000), "error: "),
    "nesting_behind_stray_brackets": ('"a.b"() ({ stablehlo.abs )) : f32\n' * 50_000, "brackets nest"),
    "aliases_behind_an_open_bracket": ("stablehlo.abs ( : f32\n" + aliases("#a0 = []", "[@]", 100_000), ":1:16: error"),
    "overflowing_result_count": (f'%a:{2**64 - 1}, %b:2 = "a.b"() : () -> f32', "the number of a result"),
    "endless_shape": (rank(1_000_000), "a word has more than"),
    "wide_integers": (with_attribute(f"dense<[{'1,' * 9999}1]> : tensor<10000 xi16000000>"), "unsupported type"),
    "splat_attribute": (
        function("stablehlo.custom_call @f() {backend_config = {a = dense<1> : tensor<9999999999xi8>}} : () -> ()"),
        "the attribute a is over",
    ),
    "too_many_elements": (taking(f"tensor<{2**48 + 1}xi8>"), "more than 2^48 elements"),
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_small_source_cannot_stand_for_too_much(name):
    source, cause = EXPANDING[name]
    assert cause in refusal(source, gigabytes=1)


def test_huge_tensors_cost_the_compiler_no_memory():
    huge = f"tensor<{2**24}x{2**24}xf32>"
    program(f"""func.func @main(%x: {huge}) -> ({huge}, {huge}, tensor<f32>) {{
      %c = stablehlo.constant dense<2.0> : {huge}
      %i = stablehlo.iota dim = 1 : {huge}
      %k = stablehlo.multiply %c, %i : {huge}
      %y = stablehlo.add %x, %k : {huge}
      %z = stablehlo.constant dense<0.0> : tensor<f32>
      %s = stablehlo.reduce(%k init: %z) applies stablehlo.add across dimensions = [0, 1]
          : ({huge}, tensor<f32>) -> tensor<f32>
      return %c, %y, %s : {huge}, {huge}, tensor<f32>
    }}""")


def test_a_mean_refuses_a_count_that_would_wrap():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 768"), np.float32)
    mean = program(jax.export.export(jax.jit(lambda x: x.mean()))(shape).mlir_module())
    assert mean(np.full((5, 768), 2, np.float32)).numpy() == 2
    mean._result_types([Type(np.dtype(np.float32), (2**31 // 768, 768))])
    with pytest.raises(ValueError, match=r"holds in an i32 needs 768\*b <= 2147483647, but 768\*b is 2147484672"):
        mean._result_types([Type(np.dtype(np.float32), (2**31 // 768 + 2, 768))])


def test_thousands_of_ops_compile():
    np.testing.assert_array_equal(program(doubling_calls(12))(np.zeros(4, np.float32)).numpy(), 4096)


def test_a_long_module_may_be_one_line_with_long_stacks():
    stack = aliases('#a0 = loc("model.py":1:1)', 'loc(callsite(@ at "a/long/path/to/the/model.py":1:1))', 300)
    ops = "".join(f"%y{i} = stablehlo.abs %x : {T} loc(#a300) " for i in range(100_000))
    program(stack + function(ops))


def test_a_large_constant_compiles():
    values = np.arange(4_000_000, dtype=np.float32)
    type = f"tensor<{values.size}xf32>"
    constant = f'%c = stablehlo.constant dense<"0x{values.tobytes().hex()}"> : {type}'
    np.testing.assert_array_equal(
        program(f"func.func @main() -> {type} {{ {constant} return %c : {type} }}")().numpy(), values
    )


@pytest.mark.skipif(SANITIZED, reason="needs a limit on address space")
def test_running_out_of_memory_is_an_error():
    source = with_attribute(f"dense<[{'1,' * 15_000_000}1]> : tensor<15000001xi8>")
    assert "out of memory" in refusal(source, gigabytes=0.5)
