"""Pure builders, one file per kind of object."""
