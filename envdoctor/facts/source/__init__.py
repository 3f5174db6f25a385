"""What the project's code imports and uses, read without running it."""

from envdoctor.facts.source import follow  # noqa: F401  (declares the probe for the facts in model.py)
