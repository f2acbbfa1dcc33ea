"""The methods as scikit-learn estimators."""

from dcpfast.estimators.base import Estimator
from dcpfast.estimators.dcp_dec import DCPDEC
from dcpfast.estimators.scgc import SCGC, SCGCStar

__all__ = ["DCPDEC", "SCGC", "SCGCStar"]

METHODS: dict[str, type[Estimator]] = {"dcp-dec": DCPDEC, "scgc": SCGC, "scgc-star": SCGCStar}
