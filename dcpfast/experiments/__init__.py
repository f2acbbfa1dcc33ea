"""The papers' experiments: which runs they take, and their tables and figures."""
