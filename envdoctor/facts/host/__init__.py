"""The operating system and the limits that it sets."""
