"""A file per method: its networks and its named loss terms."""
