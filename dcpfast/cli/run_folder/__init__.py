"""A run's output folder: its files, its lock, and what a later run may replace there."""
