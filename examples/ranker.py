"""A service that does not import tfmetrics. From this directory, export its model and serve it:

    pip install flask gunicorn
    python ranker.py
    tfmetrics run --children --label run=ranker -m gunicorn --workers 2 --threads 8 ranker:app
    curl -i -d '[[1, 2, 3, 4]]' http://127.0.0.1:8000

A row that contains NaN makes the model raise an error.
"""

import json
import time

import flask
import tensorflow as tf

PATH = "models/ranker/1"


class Ranker(tf.Module):
    def __init__(self):
        self.hidden = tf.Variable(tf.random.normal([4, 512]))

    @tf.function(input_signature=[tf.TensorSpec([None, 4])])
    def score(self, rows):
        return tf.reduce_mean(tf.tanh(tf.debugging.check_numerics(rows, "rows") @ self.hidden), 1)


if __name__ == "__main__":
    tf.saved_model.save(Ranker(), PATH)

model = tf.saved_model.load(PATH)
model.score(tf.zeros([1, 4]))  # so that no request pays for the first call


def answer(body):
    """Returns the scores, or None for invalid rows, and a header with the model's latency."""
    rows = tf.constant(json.loads(body), tf.float32)
    began = time.perf_counter()
    try:
        scores = model.score(rows)
    except tf.errors.InvalidArgumentError:
        scores = None
    timing = {"Server-Timing": f"model;dur={(time.perf_counter() - began) * 1000:.3f}"}
    return None if scores is None else scores.numpy().tolist(), timing


app = flask.Flask(__name__)


@app.post("/")
def rank():
    scores, timing = answer(flask.request.get_data())
    return flask.jsonify(scores), 400 if scores is None else 200, timing
