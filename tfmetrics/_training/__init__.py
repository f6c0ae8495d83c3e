"""The accounts, which turn events into steps, calls and the time budget, and what feeds them."""
