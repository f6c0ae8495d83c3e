"""Plain data: metrics, events, observations, findings, the status, and errors."""
