"""Compiled code: ELF files, and the dynamic loader's search."""
