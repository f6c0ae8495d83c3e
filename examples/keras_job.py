"""A Keras job that serves its metrics and writes a report: python examples/keras_job.py"""

import keras
import tensorflow as tf

import tfmetrics
from tfmetrics.keras import MetricsCallback

server = tfmetrics.start(report="report.html")
print("Metrics are at", server.url)

features = tf.random.normal([8192, 16])
targets = tf.reduce_sum(features, axis=1, keepdims=True)
data = tf.data.Dataset.from_tensor_slices((features, targets)).batch(32).prefetch(tf.data.AUTOTUNE)

model = keras.Sequential([keras.layers.Dense(64, activation="relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(data, epochs=3, shuffle=False, callbacks=[MetricsCallback()], verbose=2)
model.save("model.keras")

for finding in tfmetrics.findings():
    print(finding)
