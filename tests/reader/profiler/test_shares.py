"""Shares of traces that are built here, for what this machine cannot be made to record."""

import pytest
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from tfmetrics.reader.profiler._shares import Shares
from tfmetrics.reader.profiler._trace import Trace

CUTLASS = "_ZN7cutlass6KernelINS_4conv28PredicatedTileAccessIteratorEEEvNT_6ParamsE"


def add_plane(space, name, events):
    """An event is its name, its start and length in ms, and for a kernel its op."""
    plane = space.planes.add(name=name)
    plane.stat_metadata[1].name = "tf_op"
    for number, (event_name, start, length, *op) in enumerate(events, 1):
        plane.event_metadata[number].name = event_name
        times = {"offset_ps": round(start * 1e9), "duration_ps": round(length * 1e9)}
        event = plane.lines.add().events.add(metadata_id=number, **times)
        for each in op:
            event.stats.add(metadata_id=1, str_value=each)


def profile_of(host, device=None, *, steps=3, once=(), computed=0.0, has_gpu=False):
    """Each step has these events, and takes 100 ms. Those of `once` are in the first only."""

    def repeated(events):
        return [(name, at + 100 * n, *rest) for n in range(steps) for name, at, *rest in events]

    space, shares = xplane_pb2.XSpace(), Shares(has_gpu)
    add_plane(space, "/host:CPU", [*repeated([("EagerExecute", 0, 99), *host]), *once])
    if device is not None:
        add_plane(space, "/device:GPU:0", repeated(device))
    shares.add(Trace(space))
    return shares.profiled(1.0, 0.1 * steps, None), shares.blind_spot(computed)


def by_name(parts):
    return {each.name: each.share for each in parts}


def test_beside_a_gpu_kernels_and_ops_on_the_cpu_count_but_launches_and_copies_do_not():
    host = [
        ("conv/Conv2D:Conv2D", 0, 5),
        ("flat/Reshape:Reshape", 5, 0.01),
        ("edge:_Recv", 6, 3),
        ("decode/Beam:CTCBeamSearchDecoder", 40, 50),
    ]
    device = [("MemcpyH2D", 0, 9), (CUTLASS, 10, 40, "conv/Conv2D:Conv2D")]
    profiled, blind_spot = profile_of(host, device)
    assert by_name(profiled.profile.layers) == {"decode": 0.5625, "conv": 0.4375}
    assert (blind_spot, profiled.is_doubtful) == ("", False)


@pytest.mark.parametrize("gpu", [{"has_gpu": True}, {"device": []}], ids=["no plane", "empty"])
def test_a_trace_without_kernels_is_a_blind_spot(gpu):
    profiled, blind_spot = profile_of([("conv/Conv2D:Conv2D", 0, 90)], **gpu)
    assert "no GPU kernel" in blind_spot and profiled.is_doubtful


EQUAL = [(f"dense_{n}/Relu:Relu", n / 10, 0.01) for n in range(300)]
PAUSED = [("dense_7/Relu:Relu", 40, 4), ("dense_9/Relu:Relu", 50, 8)]


def test_a_pause_of_the_thread_does_not_make_one_of_300_equal_layers_large():
    profiled, blind_spot = profile_of(EQUAL, once=PAUSED)
    assert profiled.profile.layers[0].share < 0.005 and blind_spot == ""


def test_one_short_step_cannot_tell_a_pause_from_work():
    profiled, blind_spot = profile_of([("a/Relu:Relu", 0, 1), ("b/Relu:Relu", 2, 8)], steps=1)
    assert "due to chance" in blind_spot and profiled.is_doubtful


def test_it_says_if_tensorflow_left_most_ops_out_of_the_trace():
    ops = [("first/MatMul:MatMul", 0, 5), ("last/MatMul:MatMul", 90, 5)]
    assert "only 10% of compute time" in profile_of(ops, computed=0.3)[1]


@pytest.mark.parametrize(
    ("loop", "ops"),
    [
        ("jitter/map/while", {"While": 0.8, "Mul": 0.2}),
        ("jitter/loop_body/Mul/pfor/while", {"While": 0.8, "Mul": 0.2}),
        ("while", {"Mul": 1.0}),
    ],
)
def test_the_time_between_the_ops_of_a_map_counts_but_not_that_between_calls(loop, ops):
    name = f"{loop}/body/_1/{loop}/Mul:Mul"
    assert by_name(profile_of([(name, 0, 5), (name, 45, 5)])[0].profile.ops) == ops


def test_a_map_whose_ops_are_too_small_to_be_recorded_still_has_its_time():
    before = ("jitter/map/TensorArrayUnstack/TensorListFromTensor:TensorListFromTensor", 0, 1)
    after = ("jitter/map/TensorArrayV2Stack/TensorListStack:TensorListStack", 49, 1)
    assert by_name(profile_of([before, after])[0].profile.ops)["While"] == 0.96
