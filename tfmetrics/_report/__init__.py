"""Shows a run to a person: the summary, the notebook view, the HTML page and `compare`."""
