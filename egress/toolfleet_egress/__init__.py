"""The egress proxy, and the package installer that uses it."""
