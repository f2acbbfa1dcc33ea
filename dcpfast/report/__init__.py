"""report.html: one offline page that explains a run's clusters."""

from dcpfast.report.findings import Findings
from dcpfast.report.page import write_report

__all__ = ["Findings", "write_report"]
