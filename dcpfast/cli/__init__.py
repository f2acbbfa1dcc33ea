"""What the commands do, print and write. Importing this package does not import torch."""
