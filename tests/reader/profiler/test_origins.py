"""The lines that real profiles name."""

import pytest
from support import PROGRAMS

pytestmark = [pytest.mark.xdist_group("origins"), pytest.mark.process, pytest.mark.slow]

PROGRAM = "hot_lines.py"
LAYERS = {"built_in_layer": "net/block/costly", "custom_layer": "net/whiten"}
OPS = ["op_in_a_loop_of_an_inner_function", "op_under_a_tape", "op_in_a_session"]
LOOPS = {"map_fn": "tf.map_fn in step", "vectorized_map": "net/bins"}


@pytest.fixture(scope="module")
def profiles(results):
    return results(*LAYERS, *OPS, *LOOPS, "op_under_xla", "graph_is_freed", program=PROGRAM)


def mark_at(location):
    assert location["file"].endswith(PROGRAM)
    return (PROGRAMS / PROGRAM).read_text().splitlines()[location["line"] - 1].rpartition("# ")[2]


@pytest.mark.parametrize("job", LAYERS)
def test_a_built_in_layer_has_the_line_that_made_it_and_a_custom_one_its_costliest(profiles, job):
    first = profiles[job]["profile"]["layers"][0]
    assert (first["name"], mark_at(first["location"])) == (LAYERS[job], job)
    assert profiles[job]["sample_loop"] is None


@pytest.mark.parametrize("job", OPS)
def test_an_op_outside_any_layer_has_its_own_line(profiles, job):
    first = profiles[job]["profile"]["ops"][0]
    assert (first["name"], mark_at(first["location"])) == ("Svd", job)
    assert profiles[job]["sample_loop"] is None


def test_an_op_that_xla_compiled_has_its_line_unless_the_trace_hides_it(profiles):
    ops = profiles["op_under_xla"]["profile"]["ops"]
    marks = [mark_at(each["location"]) for each in ops if each["location"]]
    assert ops[0]["name"] == "XLA" or "op_under_xla" in marks


@pytest.mark.parametrize("job", LOOPS)
def test_a_loop_over_samples_has_the_line_of_the_map(profiles, job):
    layer, kind, location = profiles[job]["sample_loop"]
    assert (layer, kind, mark_at(location)) == (LOOPS[job], f"tf.{job}", job)
    assert profiles[job]["profile"]["layers"][0]["name"] == layer


def test_no_graph_is_kept_alive(profiles):
    assert profiles["graph_is_freed"]
