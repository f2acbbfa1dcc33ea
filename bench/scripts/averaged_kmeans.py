"""`averaged_kmeans.py DATA.npz OUT.csv`: two averaging steps in scipy, then k-means."""

import sys

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.cluster import KMeans

data = np.load(sys.argv[1])
x, ends, k = data["x"], data["edge_index"], int(data["y"].max()) + 1
n = len(x)
links = sp.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends.astype(np.int32))), (n, n))
links = links + links.T + sp.eye_array(n, dtype=np.float32)
degrees = links.sum(axis=1)[:, None]
for _ in range(2):
    x = links @ x
    x /= degrees
clusters = KMeans(k, n_init=3, random_state=0).fit_predict(x)
pd.DataFrame({"cluster": clusters}).to_csv(sys.argv[2], index_label="node")
