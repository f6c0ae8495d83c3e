"""All that tfmetrics hooks in TensorFlow and Keras. `_table.py` lists it."""
