import pytest
import torch
from choices import Greedy, Watched
from random_programs import Program
from seeds import seeds


def outcome(function, arguments):
    torch.manual_seed(0)
    return [*function(*arguments), *arguments]


@pytest.mark.parametrize("seed", seeds("0-23"))
def test_results_and_arguments_are_eager_s(seed):
    program = Program(seed)
    compiled = (Watched if seed % 3 == 0 else Greedy)().compile(program, dynamic=seed % 4 == 0)
    got, want = (outcome(function, program.arguments(program.shape)) for function in (compiled, program))
    torch.testing.assert_close(got, want, rtol=0, atol=0)
