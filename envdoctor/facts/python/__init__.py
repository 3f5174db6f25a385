"""The interpreter to examine, how it starts, and where it finds packages."""
