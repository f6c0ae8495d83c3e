"""Runs a training job for each line of stdin, to be ended by SIGTERM.

The jobs are forked, to import TensorFlow only once.
"""

import itertools
import os
import sys

import tensorflow as tf

import tfmetrics


def job(name, pastime):
    server = tfmetrics.start(0, report=f"{name}.json", textfile=f"{name}.prom", catch_sigterm=True)
    weights = tf.Variable(tf.ones([200, 200]))
    checkpoint = tf.train.Checkpoint(weights=weights)
    log = os.open(f"{name}.steps", os.O_WRONLY | os.O_CREAT)
    for step in tfmetrics.steps(itertools.count()):
        tf.matmul(weights, weights)
        if pastime == "saving":
            checkpoint.write(f"{name}-checkpoint")
        if pastime == "forking":
            if (child := os.fork()) == 0:
                os._exit(0)
            os.waitpid(child, 0)
        os.write(log, b".")
        if step == 1:
            print(f"{name} is {os.getpid()} at {server.url}")


tfmetrics.start(0, report="imports.json", textfile="imports.prom").close()
for line in sys.stdin:
    if (pid := os.fork()) == 0:
        job(*line.split())
    print(f"{line.split()[0]} ended with {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}.")
