"""What the user's project requires, read from its own files."""

from envdoctor.facts.project import discovery  # noqa: F401  (declares the probe for the facts in model.py)
