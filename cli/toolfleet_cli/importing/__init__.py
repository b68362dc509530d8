"""`toolfleet import`: a file becomes entries, and each entry a manifest."""
