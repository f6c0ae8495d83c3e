"""The root cause of real exceptions, and the sentences about it."""

import builtins
import linecache
import multiprocessing
import re
import runpy
import sys

import h5py
import keras
import numpy
import pytest
import tensorflow as tf

from tfmetrics._diagnosis._exit_summary import reasons
from tfmetrics._introspection import _exit


def ending_of(action, *arguments):
    try:
        action(*arguments)
    except Exception:
        return _exit.at_close()


def sentences(action, *arguments):
    return [re.sub(r" at \S+:\d+", "", each) for each in reasons(ending_of(action, *arguments))]


def look_up(*_):
    return {}["label"]  # the root


def chained(*_):
    try:
        look_up()
    except KeyError as error:
        raise ValueError("bad row at https://bob:made-up@db/x") from error


def while_handling(*_):
    try:
        look_up()
    except KeyError:
        raise ValueError("bad row")  # noqa: B904 - the case under test


def hidden(*_):
    try:
        look_up()
    except KeyError:
        raise ValueError("bad row") from None


def load(function):
    def rows():
        yield function()

    list(tf.data.Dataset.from_generator(rows, tf.float32))


def in_py_function(function):
    list(tf.data.Dataset.range(1).map(lambda x: tf.py_function(function, [x], tf.int64)))


def in_autograph(function):
    tf.function(function)()


def in_layer(function):
    keras.layers.Lambda(function)(tf.ones(1))


def in_callback(function):
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callback = keras.callbacks.LambdaCallback(on_train_begin=function)
    model.fit(numpy.ones((1, 1)), numpy.ones(1), callbacks=[callback], verbose=0)


@pytest.mark.parametrize(
    ("place", "function"),
    [
        (load, look_up),
        (load, chained),
        (load, while_handling),
        (in_py_function, look_up),
        (in_autograph, look_up),
        (in_layer, look_up),
        (in_callback, chained),
    ],
)
def test_the_root_cause_is_last_and_has_the_users_line(place, function):
    ending = ending_of(place, function)
    first, *_, root = ending.causes
    assert (first.exception, first.location) == (ending.exception, ending.location)
    assert (root.exception, root.message) == ("KeyError", "'label'")
    assert linecache.getline(root.location.file, root.location.line).endswith("# the root\n")
    assert root.code == 'return {}["***"]'
    assert "made-up" not in repr(ending)


def test_the_sentences_lead_with_the_deepest_certain_cause():
    assert sentences(load, chained) == [
        "The program raised KeyError: 'label'",
        "That led to ValueError: bad row at https://***@db/x",
        "It surfaced as InvalidArgumentError.",
    ]
    assert sentences(while_handling) == [
        "The program raised ValueError: bad row",
        "It happened during the handling of KeyError: 'label'",
    ]


def test_a_chain_that_the_program_hides_stays_hidden():
    assert sentences(hidden) == sentences(in_callback, hidden)
    assert sentences(hidden) == ["The program raised ValueError: bad row"]


def test_an_op_that_fails_in_a_graph_has_the_line_that_made_it():
    @tf.function
    def pick(index):
        return tf.gather(tf.ones(2), index)

    assert ending_of(pick, tf.constant(7)).causes[-1].code == "return tf.gather(tf.ones(2), index)"


def test_a_loader_that_runs_out_of_memory():
    assert ending_of(load, lambda: numpy.ones([2**24, 2**24])).out_of_memory == "host"


@pytest.mark.process
def test_a_pool_gives_the_line_in_its_worker(tmp_path):
    (script := tmp_path / "work.py").write_text("1 / 0")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        causes = ending_of(pool.apply, runpy.run_path, [str(script)]).causes
    assert [(each.exception, each.link) for each in causes] == [
        ("ZeroDivisionError", None),
        ("ZeroDivisionError", "wrapped"),
    ]
    assert causes[-1].location.file == str(script)


def throw(error):
    raise error


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs exception groups")
def test_a_group_lists_its_members_and_follows_the_first():
    with pytest.raises(ValueError) as first:
        chained()
    ending = ending_of(throw, builtins.ExceptionGroup("tasks", [first.value, OSError("other")]))
    names = [each.exception for each in ending.causes]
    assert names == ["ExceptionGroup", "OSError", "ValueError", "KeyError"]
    assert ending.message == "tasks (2 sub-exceptions)"


def test_a_long_or_circular_chain_is_cut():
    errors = [ValueError(number) for number in range(50)]
    for error, cause in zip(errors, [*errors[1:], errors[0]], strict=True):
        error.__cause__ = cause
    messages = [each.message for each in ending_of(throw, errors[0]).causes]
    assert messages == [*map(str, [0, 1, 2, 3, 4, 45, 46, 47, 48, 49])]


@pytest.mark.parametrize(
    "action", [lambda: h5py.File("/no/such/weights.h5"), lambda: numpy.random.choice([])]
)
def test_an_error_in_cython_code_has_the_users_line(action):
    where = ending_of(action).location
    assert (where.file, where.line) == (__file__, action.__code__.co_firstlineno)
