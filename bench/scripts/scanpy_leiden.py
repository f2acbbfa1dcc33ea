"""`scanpy_leiden.py DATA.npz OUT.csv`: scanpy's neighbors and Leiden, as its tutorial runs them."""

import sys

import numpy as np
import scanpy

cells = scanpy.AnnData(np.load(sys.argv[1])["x"])
scanpy.pp.neighbors(cells, use_rep="X")
scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2, key_added="cluster")
cells.obs.to_csv(sys.argv[2], index_label="node")
