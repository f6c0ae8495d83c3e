"""A custom training loop that prints its time breakdown: python examples/custom_loop.py"""

import tensorflow as tf

import tfmetrics

server = tfmetrics.start()
print("Metrics are at", server.url)
rows = tfmetrics.Counter("/example/rows", "Samples trained on.").get_cell()

features = tf.random.normal([8192, 16])
targets = tf.reduce_sum(features, axis=1, keepdims=True)
data = tf.data.Dataset.from_tensor_slices((features, targets)).batch(32).prefetch(tf.data.AUTOTUNE)
weights = tf.Variable(tf.zeros([16, 1]))


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ weights - y) ** 2)
    weights.assign_sub(0.01 * tape.gradient(loss, weights))
    return loss


for epoch in range(1, 4):
    for x, y in tfmetrics.steps(data):
        tfmetrics.record_values(loss=train_step(x, y), epoch=epoch)
        rows.increase_by(len(x))

status = tfmetrics.status()
print(f"{status.steps['train']} steps, {rows.value()} rows")
for activity, seconds in status.time.items():
    print(f"{activity:<12}{seconds:6.2f} s")
