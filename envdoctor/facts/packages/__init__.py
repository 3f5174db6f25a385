"""The installed packages: their files, and what they require of each other."""
