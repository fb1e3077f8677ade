import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kit import steps
from kit.machine import Machine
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
        runner = Runner(tmp_path, tmp_path, os.environ)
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
        with_tests("fails", passes + '<testcase classname="Suite" name="b"><failure/></testcase>', "exit 1"),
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
    assert (outcomes["fails"].notes, outcomes["skips"].notes) == (["failed: Suite.b"], ["2 skipped: no GPU"])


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
    subprocess.run([ROOT / "tools/gpu_kit", folder], check=True)

    def run(*arguments, **environment):
        out = tmp_path_factory.mktemp("report")
        environment = (
            os.environ | {"PYTHONPATH": "", "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"} | environment
        )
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


def test_a_machine_with_no_gpu_skips_and_says_why(kit):
    status, report = kit("--only", "^devices$", KCALL_SIM_DEVICES="none", CUDA_VISIBLE_DEVICES="")
    assert status == 1
    assert "| devices | skipped | 0 | there is no " in report
