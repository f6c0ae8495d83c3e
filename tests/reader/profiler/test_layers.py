"""Profiles of real models, in which one layer does most of the work."""

import pytest
import tensorflow as tf
from support import IS_KERAS_2, by_the_clock

pytestmark = pytest.mark.xdist_group("profiles")

COSTLY = "net/block/dense"
XLA_SPOT = "because XLA compiled them. Run once with jit_compile=False"


@pytest.fixture(scope="module")
def profiles(results):
    return results("service", "fit_on_a_busy_pipeline")


@pytest.fixture(scope="module")
def more(results):
    return results("custom_loop", "in_a_notebook", "compiled", "eager", "waiting_for_a_peer")


def by_name(parts):
    return {each["name"]: each for each in parts}


@pytest.mark.parametrize(
    ("jobs", "job"),
    [
        ("profiles", "fit_on_a_busy_pipeline"),
        pytest.param("more", "custom_loop", marks=pytest.mark.slow),
    ],
)
@pytest.mark.process
def test_each_layer_has_its_own_name_and_the_costly_one_comes_first(request, jobs, job):
    profile = request.getfixturevalue(jobs)[job]
    layers, ops = profile["layers"], profile["ops"]
    assert (layers[0]["name"], layers[0]["kind"]) == (COSTLY, "Dense")
    assert min(layers[0]["forward"], layers[0]["backward"]) > 0
    assert by_name(layers).keys() >= {"net/dense_1", "net/a>b", "optimizer"}
    assert by_name(layers)["optimizer"]["kind"] == ("" if IS_KERAS_2 else "SGD")
    assert "MatMul" in ops[0]["name"]
    assert sum(each["share"] for each in layers) == pytest.approx(1, abs=0.01)
    assert profile["blind_spot"] == ""


def test_the_ops_of_the_input_are_no_part_of_compute(profiles):
    assert "Svd" not in by_name(profiles["fit_on_a_busy_pipeline"]["ops"])


def test_a_saved_model_has_the_names_of_its_scopes_and_no_backward_pass(profiles):
    first = profiles["service"]["layers"][0]
    assert [part.partition("_")[0] for part in first["name"].split("/")] == COSTLY.split("/")
    assert (first["forward"], first["backward"]) == (first["share"], 0)


@pytest.mark.slow
def test_the_result_of_the_public_call_shows_itself_and_is_kept_in_the_status(more):
    html, is_kept = more["in_a_notebook"]
    assert is_kept and f"<code>{COSTLY}</code>" in html and "<code>net/a&gt;b</code>" in html


@pytest.mark.slow
def test_under_xla_the_layers_come_from_the_hlo_or_it_says_that_they_cannot(more):
    first, blind_spot = more["compiled"]["layers"][0], more["compiled"]["blind_spot"]
    if first["name"] == "inside XLA":
        assert XLA_SPOT in blind_spot and not tf.__version__.startswith("2.22.")
    else:
        assert first["name"] == COSTLY


@pytest.mark.slow
def test_eager_ops_have_kinds_and_it_says_that_they_have_no_layers(more):
    assert "MatMul" in more["eager"]["ops"][0]["name"]
    assert "runs eagerly" in more["eager"]["blind_spot"]


@pytest.mark.slow
def test_a_wait_for_a_peer_goes_to_collectives(more):
    assert more["waiting_for_a_peer"]["layers"][0]["name"] == "collectives"


@pytest.mark.slow
@by_the_clock
def test_a_layers_share_is_what_removing_it_saves(results):
    for job, profile in results("removal", "removal_under_xla").items():
        if XLA_SPOT not in profile["blind_spot"]:
            first = profile["layers"][0]
            assert first["name"] == "net/costly", job
            assert first["share"] == pytest.approx(profile["saved"], abs=0.1), job
