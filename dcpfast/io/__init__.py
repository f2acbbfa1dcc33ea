"""Reads a user's files into a `Dataset`.

`read` runs the steps: `locate` finds the files, a reader from `formats` loads the main one, and
`assemble` joins its `nodes` to the `links` and `labels`. `tables` and `text` parse tables for all.
"""
