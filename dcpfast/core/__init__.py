"""The data types and helpers that all layers use: graphs, sparse matrices, ranks, memory, files."""
