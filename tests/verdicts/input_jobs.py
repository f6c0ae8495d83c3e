"""Jobs that wait for their input."""

import concurrent.futures
import itertools
import multiprocessing
import time

import tensorflow as tf
from cases import job
from parts import (
    FOREVER,
    ROWS,
    SPEC,
    device,
    generated,
    heavy,
    keras,
    main,
    model_of,
    rows,
    seconds_for,
    spin,
    step_of,
    two_replicas,
)

import tfmetrics


@job(expect="input_bound", says="num_parallel_calls", fixes=("parallel",), cores=2)
def augmentation_on_one_thread(fix):
    def distort(x, y):
        return heavy(x, 600), y

    step = step_of(0.55 * seconds_for(lambda: heavy(1.0, 600)))
    data = rows().map(lambda x, y: (x - 1, y)).filter(lambda x, y: True)
    data = data.map(distort, tf.data.AUTOTUNE if fix else None)  # here
    for x, _ in data.batch(1).prefetch(4):
        tfmetrics.record_step(loss=step(x))


@job(expect="input_bound", says="cache()", fixes=("cache",), cores=2)
def decoding_that_is_parallel_already(fix):
    data = rows(40).map(lambda x, y: (heavy(x, 700), y), num_parallel_calls=2)  # here
    model_of(0.005).fit((data.cache() if fix else data).repeat(), verbose=0)


@job(expect="input_bound", says="overlap", fixes=("parallel",))
def download_in_a_py_function(fix):
    def fetch(x):
        time.sleep(0.05)
        return x

    def load(x, y):
        return tf.ensure_shape(tf.numpy_function(fetch, [x], tf.float32), x.shape), y

    data = rows(500).map(load, 8 if fix else None)  # here
    if fix:
        options = tf.data.Options()
        options.threading.private_threadpool_size = 8
        data = data.with_options(options)
    model_of(0.02, steps_per_execution=4).fit(data, epochs=FOREVER, verbose=0)


@job(expect="input_bound", says="num_parallel_reads", fixes=("parallel",), cores=2, seconds=70)
def compressed_files_read_in_turn(fix):
    with tf.io.TFRecordWriter("part", "GZIP") as writer:
        for _ in range(20):
            writer.write(bytes(2**25))
    lengths = tf.data.TFRecordDataset("part", "GZIP").map(tf.strings.length)
    step = step_of(0.5 * seconds_for(lambda: list(lengths)) / 20)
    paths, reads = ["part"] * 1000, 8 if fix else None
    records = tf.data.TFRecordDataset(paths, "GZIP", num_parallel_reads=reads)  # here
    for _ in tfmetrics.steps(records.map(tf.strings.length).prefetch(2)):
        step(ROWS[0])


@job(expect="input_bound", says="GIL", fixes=("ops", "cache"), cores=1)
def tokenizing_in_python(fix):
    def examples():
        for _ in range(60):
            sum(len(str(number)) for number in range(400_000))  # here
            yield ROWS

    data = rows(60) if fix == "ops" else generated(examples)
    data = data.cache() if fix == "cache" else data
    step = step_of(0.01)
    for x, _ in tfmetrics.steps(data.repeat()):
        tfmetrics.record_values(loss=step(x))


@job(expect="input_bound", says="keys", fixes=("keys",))
def generator_that_queries_a_database(fix):
    def query(key):
        time.sleep(0.04)  # here
        return ROWS

    def load(key):
        x, y = tf.numpy_function(query, [key], [tf.float32] * 2)
        return tf.ensure_shape(x, SPEC[0].shape), tf.ensure_shape(y, SPEC[1].shape)

    if fix:
        data = tf.data.Dataset.from_generator(itertools.count, tf.int64).map(load, 8)
        model_of(0.015).fit(data, verbose=0)
    model_of(0.015).fit((query(key) for key in itertools.count()), verbose=0)


@job(expect="input_bound", says="shuffle", fixes=("cache", "smaller"))
def shuffle_of_the_whole_epoch(fix):
    def read(x):
        time.sleep(0.012)
        return x

    data = rows(160).map(lambda x, y: (tf.numpy_function(read, [x], tf.float32), y))
    data = data.cache() if fix == "cache" else data
    data = data.shuffle(4 if fix == "smaller" else 1000)  # here
    step = step_of(0.016)
    for _ in range(FOREVER):
        for x, _ in tfmetrics.steps(data):
            step(x)


class Pictures(keras.utils.Sequence):
    def __init__(self, load, **options):
        super().__init__(**options)
        self.load = load

    def __len__(self):
        return 400

    def __getitem__(self, index):
        return self.load()


@job(expect="input_bound", says="one worker", fixes=("workers",))
def sequence_with_validation(fix):
    def load():
        time.sleep(0.05)  # here
        return ROWS

    data = Pictures(load, workers=8 if fix else 1)
    model_of(0.015).fit(data, validation_data=ROWS, epochs=FOREVER, verbose=0)


@job(expect="input_bound", says="use_multiprocessing", fixes=("processes",), cores=2)
def sequence_that_computes_in_threads(fix):
    def render():
        for _ in range(3_000_000):  # here
            pass  # here
        return ROWS

    model = model_of(0.62 * seconds_for(render))
    data = Pictures(render, workers=2, use_multiprocessing=bool(fix))
    model.fit(data, epochs=FOREVER, verbose=0)


@job(expect="input_bound", says="ThreadPoolExecutor", fixes=("threads",))
def loader_without_tf_data(fix):
    def load(number):
        time.sleep(0.03)  # here
        return ROWS[0]

    step = step_of(0.015)
    loading = concurrent.futures.ThreadPoolExecutor(8).map if fix else map
    for x in loading(load, range(5000)):
        tfmetrics.record_step(loss=step(x))


def _rendered(number):
    spin(0.025)
    return ROWS[0]


@job(expect="input_bound", says="ProcessPoolExecutor", fixes=("processes",), cores=1)
def loader_that_computes(fix):
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    batches = (pool.map if fix else map)(_rendered, range(3000))
    step = step_of(0.03)
    for x in tfmetrics.steps(batches):
        step(x)


@job(expect="input_bound", says="from_generator")
def script_that_records_nothing(fix):
    def examples():
        while True:
            time.sleep(0.05)  # here
            yield ROWS

    held_out = iter(rows().map(lambda x, y: (x + 1, y)))
    batches = iter(tf.data.Dataset.from_generator(examples, output_signature=SPEC))
    step = step_of(0.02)
    for number in itertools.count():
        step(next(batches)[0])
        if number % 50 == 0:
            step(next(held_out)[0])


def _fetched_in_the_graph(place, seconds):
    def load(x, y):
        return device(x, seconds), y

    strategy = two_replicas()
    data = rows().map(load).prefetch(2)  # here
    if place == "strategy":
        batches = iter(strategy.experimental_distribute_dataset(data))
    else:
        batches = iter(data.apply(tf.data.experimental.prefetch_to_device("CPU:1")))
    step = tf.function(lambda: strategy.run(lambda x, y: device(x, 0.03), next(batches)))
    for _ in tfmetrics.steps(itertools.count()):
        step()


@job(expect="input_bound", says="map(load)", fixes=("faster",))
def replicas_that_wait_for_one_map(fix):
    _fetched_in_the_graph("strategy", 0.002 if fix else 0.1)


@job(expect="input_bound", says="map(load)", fixes=("faster",))
def prefetch_to_a_device_from_a_slow_map(fix):
    _fetched_in_the_graph("device", 0.002 if fix else 0.1)


def _read_slowly(data, calls):
    def load(x, y):
        return device(x, 0.03), y

    options = tf.data.Options()
    options.threading.private_threadpool_size = calls or 0
    return data.map(load, calls).with_options(options)


@job(expect="input_bound", says="overlap", fixes=("parallel",))
def prediction_that_waits_for_storage(fix):
    model_of(0.005).predict(_read_slowly(rows(FOREVER), 16 if fix else None), verbose=0)


@job(expect="input_bound", says="map(load)", fixes=("parallel",))
def validation_that_waits_for_storage(fix):
    held_out = _read_slowly(rows(40), 16 if fix else None)
    model = model_of(0.005)
    model.fit(rows(), steps_per_epoch=100, epochs=FOREVER, validation_data=held_out, verbose=0)


@job(expect="input_bound", says="Do not cache", fixes=("fewer",), cores=2)
def random_augmentation_that_is_parallel_already(fix):
    def augment(x, y):
        return x + tf.reduce_mean(tf.random.normal([10 if fix else 3000, 3000])), y

    model_of(0.01).fit(rows().map(tf.function(augment), 2), verbose=0)  # here


main(globals())
