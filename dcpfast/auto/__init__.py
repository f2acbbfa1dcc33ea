"""The default method. `fit.fit_auto` runs its steps in order, and none of them sees a label."""
