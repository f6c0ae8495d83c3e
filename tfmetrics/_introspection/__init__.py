"""Reads the program's stacks, source, objects and exit, without running any of its code."""
