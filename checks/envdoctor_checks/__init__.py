"""The built-in checks. `area/name.py` holds `area.name`; files that start with `_` help them."""

AREAS = ("python", "packages", "native", "build", "gpu", "host")
"""In the order of a report. Any other area follows them."""
