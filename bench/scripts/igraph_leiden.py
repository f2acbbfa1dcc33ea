"""`igraph_leiden.py DATA.npz OUT.csv`: igraph's Leiden on the links alone."""

import random
import sys

import igraph
import numpy as np
import pandas as pd

random.seed(0)  # igraph draws from it
data = np.load(sys.argv[1])
graph = igraph.Graph(len(data["y"]), data["edge_index"].T)
clusters = graph.community_leiden("modularity", n_iterations=2).membership
pd.DataFrame({"cluster": clusters}).to_csv(sys.argv[2], index_label="node")
