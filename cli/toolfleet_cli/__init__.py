"""The `toolfleet` command and local mode."""
