"""What the probes find out about the target and its machine. Facts hold no finding and no fix."""
