"""The NVIDIA driver, its GPUs, and those that the job will see."""

from envdoctor.facts.gpu import state  # noqa: F401  (declares the probe for the facts in model.py)
