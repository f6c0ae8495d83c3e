"""The subcommands of `tfmetrics`."""
