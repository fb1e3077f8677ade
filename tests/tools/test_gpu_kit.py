import os
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest

from kbench.suites import SUITES
from kit import __main__ as cli
from kit import steps
from kit.machine import Machine
from kit.plan import EXTENSION, Part, Plan
from kit.report import Report
from kit.steps import JUNIT, Runner, Status, Step

ROOT = Path(__file__).parents[2]


def shell(name, script, **options):
    return Step(name, ["sh", "-c", script], **options)


def with_tests(name, cases, then="true"):
    return shell(name, f"echo '<testsuite>{cases}</testsuite>' > {JUNIT}; {then}")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "GRACE_SECONDS", 0.5)

    def run(*plan, seconds=60, width=2):
        runner = Runner(tmp_path, tmp_path, os.environ, lambda *_: None)
        runner.run(plan, seconds, width)
        return runner.outcomes

    return run


def test_each_step_gets_its_own_verdict(run):
    passes, skips = '<testcase name="a"/>', '<testcase><skipped message="x.cc:1&#10;no GPU"/></testcase>'
    outcomes = run(
        shell("crashes", "kill -SEGV $$"),
        shell("dependent", "true", after="crashes"),
        Step("absent", ["/no/such/program"]),
        shell("blocked", "true", obstacle="no ptxas"),
        shell("refuses", "echo Device not supported; exit 1", refusal="Device not supported"),
        with_tests(
            "fails", passes + '<testcase classname="Suite" name="b"><failure message="why"/></testcase>', "exit 1"
        ),
        with_tests("skips", 2 * skips),
        with_tests("empty", ""),
        with_tests("passes", passes + skips, "sleep 0.1; touch made"),
        shell("follows", "test -e made", after="passes"),
    )
    assert {name: (outcome.status, outcome.detail) for name, outcome in outcomes.items()} == {
        "crashes": (Status.FAILED, "signal 11"),
        "dependent": (Status.SKIPPED, "it needs crashes, which did not pass"),
        "absent": (Status.FAILED, "[Errno 2] No such file or directory: '/no/such/program'"),
        "blocked": (Status.SKIPPED, "no ptxas"),
        "refuses": (Status.SKIPPED, "it said 'Device not supported'"),
        "fails": (Status.FAILED, "1 passed, 1 failed; exit status 1"),
        "skips": (Status.SKIPPED, "2 skipped"),
        "empty": (Status.FAILED, "it ran no test"),
        "passes": (Status.PASSED, "1 passed, 1 skipped"),
        "follows": (Status.PASSED, ""),
    }
    assert (outcomes["fails"].notes, outcomes["skips"].notes) == (["failed: Suite.b: why"], ["2 skipped: no GPU"])


def test_the_report_has_each_result_before_the_next_step_starts(tmp_path):
    recorded = '<testcase><properties><property name="colour" value="red"/></properties></testcase>'
    plan = [with_tests("a.first", recorded, "echo hello"), shell("a.second", "cat report.md log.txt")]
    runner = Runner(tmp_path, tmp_path, os.environ, Report(tmp_path, "", {}, [Part("part", 60, plan)]).add)
    runner.run(plan, 60, width=1)
    seen = runner.outcomes["a.second"].output
    for text in ("| a.first | passed |", "- colour: red", "| a.second | NOT FINISHED |", "hello"):
        assert text in seen


@pytest.fixture
def plan(tmp_path):
    return Plan(Machine(tmp_path / "build", tmp_path), ROOT, tmp_path, rehearse=False)


def test_the_parts_fit_their_time_and_the_checks_come_first(plan):
    parts = plan.parts()
    assert max(part.seconds for part in parts) <= 9 * 60
    assert sum(part.seconds for part in cli._choose(plan, [], "")) <= 25 * 60
    timed = [[f"{group}.{suite}"] for group in ("kbench", "tuning") for suite in SUITES]
    assert [[step.name for step in part.steps] for part in parts[2:]] == timed
    names = [step.name for part in parts for step in part.steps]
    assert len(set(names)) == len(names)


def test_every_file_of_checks_is_run(plan):
    commands = " ".join(word for part in plan.parts() for step in part.steps for word in step.command)
    assert [
        file.name for file in ROOT.glob("tools/dev/kit/checks/test_*.py") if f"checks/{file.name}" not in commands
    ] == []


def test_the_compilers_files_in_the_kit_are_those_with_tests_for_a_gpu(plan):
    folders = [f"tests/compiler/{name}" for name in ("kernel", "passes", "programs")]
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "-k", "sm_90", *folders]
    tests = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    files = {step.command[-1] for part in plan.parts() for step in part.steps}
    wanted = {str(ROOT / test.partition("::")[0]) for test in tests if "::" in test}
    # It needs a compiler of its own, which would not fit in the kit.
    wanted.remove(str(ROOT / "tests/compiler/programs/test_chains.py"))
    assert {file for file in files if "tests/compiler/" in file} == wanted


def test_choosing_parts_and_steps(plan):
    def choose(parts, only):
        return {part.name: [step.name for step in part.steps] for part in cli._choose(plan, parts, only)}

    assert choose(["decode", "large"], "") == {"large": [EXTENSION, "kbench.large"], "decode": ["kbench.decode"]}
    assert choose([], "^(devices|stock_kernels)$") == {"sharing": [EXTENSION, "devices"], "kernels": ["stock_kernels"]}
    assert choose(["tune_widths"], "") == {"tune_widths": [EXTENSION, "tuning.widths"]}
    assert choose([], "^memcheck$") == {"kernels": ["memcheck"]}
    assert list(choose([], "^kbench$")) == list(SUITES)
    with pytest.raises(ValueError, match="no part 'speed'; the parts are sharing, "):
        choose(["speed"], "")
    with pytest.raises(ValueError, match="matches no step"):
        choose(["kernels"], "^devices$")


@pytest.mark.parametrize(("seconds", "limits"), [(None, [90, 300]), (210, [42.5, 180])])
def test_a_limit_for_the_whole_run_is_shared_among_the_parts(monkeypatch, seconds, limits):
    clock, given = [10], []

    def take_20_seconds(steps, limit, width):
        given.append(limit)
        clock[0] += 20

    monkeypatch.setattr(cli, "time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    cli._run([Part("a", 100, []), Part("b", 300, [])], types.SimpleNamespace(run=take_20_seconds), 0, seconds)
    assert given == pytest.approx(limits)


@pytest.mark.parametrize("on_interrupt", [signal.default_int_handler, signal.SIG_IGN], ids=["foreground", "background"])
def test_the_deadline_interrupts_and_then_kills(run, on_interrupt, request):
    previous = signal.signal(signal.SIGINT, on_interrupt)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    start = time.monotonic()
    outcomes = run(
        shell("reports", "trap 'echo so far; exit 0' INT; sleep 100"),
        shell("hangs", "trap '' INT; sleep 100"),
        shell("late", "true"),
        seconds=1,
    )
    assert time.monotonic() - start < 50
    assert {outcome.status for outcome in outcomes.values()} == {Status.TIMED_OUT}
    assert (outcomes["reports"].output, outcomes["late"].detail) == ("so far\n", "no time was left to start it")


def test_only_the_spare_libraries_that_are_missing_are_used(tmp_path):
    def link(path, *libraries):
        path.parent.mkdir(parents=True, exist_ok=True)
        options = ["-shared", f"-Wl,-soname,{path.name},--no-as-needed", "-o", path]
        subprocess.run(["cc", *options, *libraries, "-x", "c", os.devnull], check=True)
        return path

    folder = tmp_path / "build/lib"
    library = link(folder / "libuser.so.0", link(folder / "spare/librare.so.1"), link(folder / "spare/libm.so.6"))
    assert Machine(tmp_path / "build", tmp_path).cannot_load(library) is None
    assert [path.name for path in (tmp_path / "lib").iterdir()] == ["librare.so.1"]


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu") / "a kit"
    subprocess.run([ROOT / "tools/gpu_kit", "--python", sys.executable, folder], check=True)

    def run(*arguments, **environment):
        out = tmp_path_factory.mktemp("report")
        path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        environment = os.environ | {"PYTHONPATH": "", "PATH": path} | environment
        status = subprocess.run([folder / "run", "--out", out, *arguments], env=environment, cwd=out).returncode
        return status, (out / "report.md").read_text()

    run.folder = folder
    return run


def test_the_packed_tests_run_on_the_kits_own_files(kit, cuda):
    status, report = kit("--rehearse", "--only", "^(cuda_runtime|custom_calls)$")
    assert status == 0
    assert "REHEARSAL" in report and "| cuda_runtime | passed |" in report and "| custom_calls | passed |" in report

    (kit.folder / "build/tests/examples/scale.kx").unlink()
    status, report = kit("--only", "^(cuda_runtime|custom_calls)$")
    assert status == 1
    assert "| cuda_runtime | passed |" in report and "| custom_calls | FAILED |" in report


def test_the_python_checks_run_on_the_packed_bindings(kit, cuda):
    status, report = kit("sharing", "--rehearse", "--only", r"^(driver\.|pool|assumptions\.a_capture|streams$)")
    assert status == 0, report
    assert "| skipped |" not in report and "- cuStreamGetId in a global capture: CUDA_" in report
    assert not (kit.folder / "build/CMakeCache.txt").exists()


def test_a_machine_with_no_gpu_skips_and_says_why(kit):
    status, report = kit("--only", "^devices$", KCALL_SIM_DEVICES="none", CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert "| devices | skipped | 0 | there is no " in report
