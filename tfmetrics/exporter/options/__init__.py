"""The options: their declarations, parsing and validation."""
