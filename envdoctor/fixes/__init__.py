"""Turns what a check wants changed into commands."""
