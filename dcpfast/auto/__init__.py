"""The default method. `fit.py` runs its steps in order, and none of them sees a label."""
