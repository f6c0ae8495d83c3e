"""Presents a run: the text summary, the notebook view, the HTML page and `compare`."""
