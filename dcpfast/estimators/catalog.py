"""Every method, by its name on the command line and in model files."""

from dcpfast.estimators import DCPDEC, SCGC, GraphClustering, SCGCStar
from dcpfast.estimators.base import Estimator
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

_MAIN = (GraphClustering, DCPDEC, SCGC, SCGCStar)
_BASELINES = (KMeans, AE, DEC, IDEC, GAE, VGAE, ARGA, DAEGC, SDCN, AGCN, DFCN)

METHODS: dict[str, type[Estimator]] = {kind._NAME: kind for kind in (*_MAIN, *_BASELINES)}
