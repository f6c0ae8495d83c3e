"""Turns events into steps, calls and the time breakdown. It has no thread, lock or clock."""
