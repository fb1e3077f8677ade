import json
import subprocess

import numpy as np
import pytest
import sass_counts

from kbench.workloads import WORKLOADS, Size
from sass import bounds, counts, listing, programs
from sass.listing import CannotCount, Instruction
from sass.registers import Registers
from sass.values import DATA

BOUNDS = bounds.read()

# Each of 64 threads, in each of 7 steps, loads 2 vectors of 16 bytes and then waits for the block.
# Only the first 48 load the second. `chase` goes on for as long as its data says.
KERNELS = """
.version 8.0
.target sm_90
.address_size 64
.entry steps(.param .u64 in, .param .u64 out) {
  .reg .b32 t, i, a<8>, sum;
  .reg .b64 p, q, offset;
  .reg .pred more, second;
  ld.param.u64 p, [in];
  ld.param.u64 q, [out];
  mov.u32 t, %tid.x;
  mul.wide.u32 offset, t, 16;
  add.u64 p, p, offset;
  setp.lt.u32 second, t, 48;
  mov.u32 i, 0;
  mov.u32 sum, 0;
STEP:
  .pragma "nounroll";
  ld.global.v4.u32 {a0, a1, a2, a3}, [p];
  @second ld.global.v4.u32 {a4, a5, a6, a7}, [p + 1024];
  lop3.b32 a0, a0, a4, a1, 0x96;
  lop3.b32 a0, a0, a2, a3, 0x96;
  lop3.b32 a0, a0, a5, a6, 0x96;
  lop3.b32 sum, sum, a0, a7, 0x96;
  st.global.u32 [q], sum;
  bar.sync 0;
  add.u64 p, p, 2048;
  add.u32 i, i, 1;
  setp.lt.u32 more, i, 7;
  @more bra STEP;
}
.entry chase(.param .u64 in, .param .u64 out) {
  .reg .b64 p;
  .reg .pred more;
  ld.param.u64 p, [in];
NEXT:
  ld.volatile.global.u64 p, [p];
  setp.ne.u64 more, p, 0;
  @more bra NEXT;
}
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sass")
    (folder / "k.ptx").write_text(KERNELS)
    subprocess.run(["ptxas", "-arch=sm_90", "k.ptx", "-o", "k.cubin"], cwd=folder, check=True)
    kernels, resources = listing.disassemble(folder / "k.cubin"), listing.resources(folder / "k.cubin")
    return lambda name, sizes=(7 * 2048, 4): counts.Launch(
        listing.parse(kernels[name]), resources[name], 264, 64, sizes, 0
    )


def test_the_counts_of_a_kernel_that_is_known(launch):
    steps = launch("steps")
    [(end, start)] = [(i, branch.target) for i, branch in enumerate(steps.code) if (branch.target or i) < i]
    length = next(i for i, instruction in enumerate(steps.code) if instruction.opcode == "EXIT") + 1
    c = counts.count(steps, program_bytes=264 * 64)
    assert c.instructions_a_byte == length + 6 * (end + 1 - start)
    assert (c.trips_a_row, c.barriers_a_row, c.occupancy_percent) == (7, 7, 100)
    assert c.kb_in_flight == 2 * (64 + 48) * 16 / 1024  # The grid gives each SM only two blocks.
    assert counts.count(steps._replace(blocks=10**6), 1).kb_in_flight == 32 * (64 + 48) * 16 / 1024


def test_what_cannot_be_counted_is_refused(launch):
    with pytest.raises(CannotCount, match="loop depends on data"):
        counts.count(launch("chase"), 1)
    with pytest.raises(CannotCount, match="outside the buffers"):
        counts.count(launch("steps", (6 * 2048, 4)), 1)


def instruction(text):
    name, _, operands = text.partition(" ")
    opcode, *modifiers = name.split(".")
    return Instruction("PT", opcode, tuple(modifiers), tuple(operands.split(", ")))


@pytest.mark.parametrize(
    ("code", "function"),
    [
        ("IADD3 R4, P0, R0, -R2, RZ; IADD3.X R5, R1, ~R3, RZ, P0, !PT", lambda a, b: a - b),
        ("IMAD.WIDE R4, R0, -0x3, R2", lambda a, b: b - 3 * a.astype(np.int32).astype(np.int64)),
        (
            "HFMA2.MMA R6, -RZ, RZ, 0, 1.1920928955078125e-07; IMAD.WIDE.U32 R4, R0, R6, R2",
            lambda a, b: b + 2 * (a & 0xFFFFFFFF),
        ),
        ("STL.64 [R1+0x8], R2; LDL R4, [R1+0xc]; LDL R5, [R1+0x8]", lambda a, b: b << 32 | b >> 32 & 0xFFFFFFFF),
        ("LEA R4, P0, R0, R2, 0x5; LEA.HI.X R5, R0, R3, R1, 0x5, P0", lambda a, b: b + (a << 5)),
        ("SHF.R.S64 R4, R0, 0x7, R1; SHF.R.S32.HI R5, RZ, 0x7, R1", lambda a, b: a >> 7),
        ("SHF.L.U32 R4, R0, 0x9, RZ; SHF.L.U64.HI R5, R0, 0x9, R1", lambda a, b: a << 9),
        (
            "ISETP.GE.U32.AND P0, PT, R0, R2, PT; ISETP.GE.AND.EX P0, PT, R1, R3, PT, P0; "
            "SEL R4, R0, R2, P0; SEL R5, R3, R1, !P0",
            np.maximum,
        ),
        ("LOP3.LUT R4, R0, R2, RZ, 0x30, !PT; LOP3.LUT R5, R1, R3, RZ, 0x30, !PT", lambda a, b: a & ~b),
    ],
)
def test_the_idioms_of_64_bit_arithmetic(rng, code, function):
    a, b = rng.integers(-(2**63), 2**63, (2, 200))
    b[:50] = a[:50] ^ rng.integers(2**32, size=50)
    b[50:60] &= -(2**32)
    registers = Registers({f"R{i}": word & 0xFFFFFFFF for i, word in enumerate([a, a >> 32, b, b >> 32])})
    for text in code.split("; "):
        registers.execute(instruction(text), None)
    np.testing.assert_array_equal(registers.address("[R4.64]"), function(a, b))


def test_a_predicate_stays_known_in_a_register_beside_one_from_data():
    registers = Registers({"P0": np.array([0, 1]), "P1": DATA})
    for guard, bit in ("P0", 4), ("P1", 8):
        registers.execute(instruction(f"LOP3.LUT R0, R0, {~bit:#x}, RZ, 0xc0, !PT"), None)
        registers.execute(instruction(f"LOP3.LUT R0, R0, {bit:#x}, RZ, 0xfc, !PT"), registers.read(guard))
    for text in (
        "LOP3.LUT P6, RZ, R0, 0x4, RZ, 0xc0, !PT",
        "R2P PR, R0, 0xc",
        "P2R R1, PR, RZ, 0xc",
        "R2P PR, R1, 0xc",
    ):
        registers.execute(instruction(text), None)
    assert [list(registers.read("P6")), list(registers.read("P2")), registers.read("P3")] == [[0, 1], [0, 1], DATA]


def test_an_instruction_with_no_model_is_told_from_data():
    registers = Registers({"R0": 1})
    for text in ("I2F R1, R0", "LDG.E R2, [R0.64]", "IADD3 R3, R1, R0, RZ", "IADD3 R4, R1, R2, RZ"):
        registers.execute(instruction(text), None)
    assert (registers.read("R3").missing, registers.read("R4")) == ("I2F", DATA)


@pytest.mark.parametrize(("name", "size"), BOUNDS)
def test_the_row_kernels_keep_their_counts(name, size):
    """If a change is worth its cost, `python tools/dev/sass_counts.py --update` takes the new counts."""
    if "release 13.0," not in listing.run("ptxas", "--version"):
        pytest.skip("the bounds are for the ptxas of CUDA 13.0")
    program = programs.compile_module(WORKLOADS[name].module(Size.parse(size)).encode())
    assert bounds.violations(bounds.figures(program), BOUNDS[name, size]) == []


def test_the_bounds_cover_the_sizes_of_real_models():
    sizes = [Size.parse(size) for _, size in BOUNDS]
    assert {size.columns for size in sizes} >= {768, 4096, 5120, 8192, 50257, 128256}
    assert {size.rows for size in sizes} >= {1, 8, 32}


def test_rewritten_bounds_hold_until_a_count_gets_worse(tmp_path):
    case, limits = next(iter(BOUNDS.items()))
    measured = dict.fromkeys(limits, 40)
    bounds.write({case: bounds.around(measured)}, tmp_path / "bounds.txt")
    limits = bounds.read(tmp_path / "bounds.txt")[case]
    assert bounds.violations(measured | {"registers": 32, "kb_in_flight": 39}, limits) == []
    assert bounds.violations(measured | {"registers": 41, "kb_in_flight": 37}, limits) == [
        "registers is 41, and must be at most 40",
        "kb_in_flight is 37, and must be at least 38",
    ]


def test_the_command_counts_a_module_and_goes_on_after_a_bad_one(tmp_path, capsys):
    good, bad = tmp_path / "sum.mlir", tmp_path / "bad.mlir"
    good.write_text(WORKLOADS["row_sum"].module(Size("f32", 132, 1024)))
    bad.write_text("no module")
    assert sass_counts.main([str(bad), str(good)]) == 1
    output, errors = capsys.readouterr()
    assert errors.startswith("bad.mlir: error:")
    subprocess.run(["kcompile", good, "--target", "sm_90", "-o", tmp_path / "sum.cubin"], check=True)
    [step] = json.loads(listing.run("kinspect", "--json", tmp_path / "sum.cubin"))["executables"][0]["steps"]
    want = [step["variants"][0][key] for key in ("blocks", "threads", "registers", "occupancy_percent")]
    assert output.splitlines()[2].split()[:7] == "sum.mlir {} {} {} 0 {}% 4.0".format(*want).split()
