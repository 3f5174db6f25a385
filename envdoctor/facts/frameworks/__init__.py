"""The installed frameworks, and what each was built for."""
