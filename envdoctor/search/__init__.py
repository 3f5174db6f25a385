"""The search for versions under which the trial passes. Only `envdoctor fix` imports it."""
