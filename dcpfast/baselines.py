"""The methods that the DCP-DEC and SCGC papers compare with, as scikit-learn estimators.

`KMeans`, `AE`, `DEC` and `IDEC` learn from the attributes alone. `GAE`, `VGAE`, `ARGA`, `DAEGC`,
`SDCN`, `AGCN` and `DFCN` also learn from the links. All are fitted, applied and saved like
`dcpfast.SCGC`. docs/baselines.md compares them.
"""

from dcpfast.estimators.baselines.ae import AE
from dcpfast.estimators.baselines.agcn import AGCN
from dcpfast.estimators.baselines.arga import ARGA
from dcpfast.estimators.baselines.daegc import DAEGC
from dcpfast.estimators.baselines.dec import DEC
from dcpfast.estimators.baselines.dfcn import DFCN
from dcpfast.estimators.baselines.gae import GAE
from dcpfast.estimators.baselines.idec import IDEC
from dcpfast.estimators.baselines.kmeans import KMeans
from dcpfast.estimators.baselines.sdcn import SDCN
from dcpfast.estimators.baselines.vgae import VGAE

__all__ = ["AE", "AGCN", "ARGA", "DAEGC", "DEC", "DFCN", "GAE", "IDEC", "SDCN", "VGAE", "KMeans"]
