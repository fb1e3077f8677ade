import numpy as np
import pytest
import torch

import kcall
import kcall.torch


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip(f"PyTorch {torch.__version__} has no GPU")
    return "cuda:0"


@pytest.fixture
def put(device, request):
    if device != "cpu":
        request.getfixturevalue("cuda")
    return lambda array: torch.tensor(array, device=device)


@pytest.mark.parametrize(("dtype", "element"), [("float32", "f32"), ("bfloat16", "bf16"), ("int8", "i8")])
def test_tensors_pass_both_ways_without_a_copy(put, device, subtract, x, dtype, element):
    first = put(x).to(getattr(torch, dtype))
    second = first.flip(0)
    view = kcall.from_dlpack(first, copy=False)
    assert (view.device, view.data_ptr) == (device, first.data_ptr())
    result = subtract(x.shape, element)(first, second)
    back = torch.from_dlpack(result)
    assert (back.dtype, back.data_ptr()) == (first.dtype, result.data_ptr)
    assert torch.equal(back, first - second)


def test_strided_operands_and_results(put, subtract, x):
    first, second = put(x).T, put(x[0]).unsqueeze(1).expand(80, 48)
    memory = put(np.zeros((80, 97), np.float32))
    subtract((80, 48))(first, second, out=memory[:, 1::2])
    assert torch.equal(memory[:, 1::2], first - second)
    assert not memory[:, ::2].any()


def test_an_op_traces_with_no_graph_break(put, subtract, x):
    op = kcall.torch.op(subtract(x.shape))
    traced = torch.compile(lambda a, b: op(a * 2, b) + 1, fullgraph=True, backend="aot_eager")
    assert torch.equal(traced(put(x), put(x)), put(x + 1))


def test_streams_wait_for_each_other(cuda, subtract, backlog):
    shape, steps = backlog
    program, theirs, ours = subtract(shape), torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(theirs):
        ones, total = torch.ones(shape, device=cuda), torch.ones(shape, device=cuda)
        program(ones, ones, stream=ours.cuda_stream)
        for _ in range(steps):
            total += ones
        for _ in range(steps):
            total = program(total, ones, stream=ours.cuda_stream)
        assert (torch.from_dlpack(total) == 1).all()


def test_an_op_is_captured_in_a_graph(cuda, subtract, x):
    op = kcall.torch.op(subtract(x.shape))
    first, second = torch.tensor(x, device=cuda), torch.zeros(x.shape, device=cuda)
    op(first, second)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = op(first, second)
    second.fill_(3)
    graph.replay()
    assert torch.equal(result, first - 3)
