"""The training loop, and what it is made of: steps, batches, checkpoints and k-means."""
