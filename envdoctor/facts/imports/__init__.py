"""Trial imports, and why those that fail do so."""
