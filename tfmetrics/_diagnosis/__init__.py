"""The monitor, and the checks that it runs."""
