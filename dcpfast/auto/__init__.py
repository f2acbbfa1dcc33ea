"""The default method's steps around its training, none of which sees a label.

`pipeline` runs them in order. docs/results/accuracy.md measures what each is worth.
"""
