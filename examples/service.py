"""An async model service with custom metrics: uvicorn --app-dir examples service:app

POST a list of numbers to /predict, and read /metrics. test_service.py is its regression test.
"""

import asyncio

import tensorflow as tf
from fastapi import FastAPI, HTTPException

import tfmetrics

answers = tfmetrics.Counter("/service/answers", "Answers, by status code.", "code")
in_flight = tfmetrics.IntGauge("/service/in_flight", "Requests that wait for the model.")
buckets = tfmetrics.ExponentialBuckets(scale=0.0005, growth_factor=2, bucket_count=14)
latency = tfmetrics.Sampler("/service/latency_seconds", buckets, "Time to answer.")

app = FastAPI()
app.include_router(tfmetrics.router())


@tf.function(input_signature=[tf.TensorSpec([None])])  # so that one trace serves every length
def model(scores):
    return tf.nn.softmax(scores)


@app.post("/predict")
@tfmetrics.monitored_timer(latency.get_cell())
async def predict(scores: list[float]) -> list[float]:
    if not scores:
        answers.get_cell(code=400).increase_by(1)
        raise HTTPException(400, "Send at least one number.")
    in_flight.get_cell().increase_by(1)
    try:
        shares = await asyncio.to_thread(model, tf.constant(scores))
    finally:
        in_flight.get_cell().increase_by(-1)
    answers.get_cell(code=200).increase_by(1)
    return shares.numpy().tolist()
