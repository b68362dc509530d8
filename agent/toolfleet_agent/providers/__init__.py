"""Model APIs. Each module loads its SDK, so only those in use are imported."""
