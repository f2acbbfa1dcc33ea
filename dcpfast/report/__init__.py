"""The forms in which people see an explanation: pages that open offline, a notebook and figures."""
