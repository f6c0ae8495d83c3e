"""tfmetrics never reads the shape of a tensor that is not ready.

Reading it blocks, and TensorFlow 2.16 holds the GIL meanwhile, so a Python op could never finish.
"""

from support import TFMETRICS

JOB = """
import faulthandler, threading, time, tensorflow as tf, tfmetrics
tf.config.experimental.set_synchronous_execution(False)
may_end = threading.Event()

def work():
    may_end.wait()
    time.sleep(0.05)

@tf.function(autograph=False)
def pending(x):
    with tf.control_dependencies([tf.numpy_function(work, [], [])]):
        return tf.identity(x)

class ReadsNoShape(tf.keras.Model):
    def call(self, x):
        return x

model, three = ReadsNoShape(name="blind"), tf.ones([3])
model(three)
faulthandler.dump_traceback_later(30, exit=True)
result = model(pending(three))
may_end.set()
result.numpy()

cell = tfmetrics.Counter("/job/rows", "Rows.").get_cell()
cell.increase_by(pending(tf.constant(7)))
tfmetrics.record_step(score=pending(tf.constant(0.5)))
history = tf.keras.callbacks.History()
history.set_model(model)
history.on_train_begin()
history.on_epoch_end(0, {"loss": pending(tf.constant(0.25))})

snapshot = tfmetrics.snapshot()
print(cell.value(), snapshot["/tfmetrics/model/value"].cells["train", "loss"])
print(snapshot["/tfmetrics/call/rows"].cells["", "", "pending"].sum)
"""


def test_calls_cells_and_logs_take_one_without_a_deadlock(launch, tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    job = launch(*TFMETRICS, "run", "--port=0", "job.py").succeeds()
    assert job.stdout.split() == ["7", "0.25", "3.0"]
    assert "cannot" not in job.stderr
