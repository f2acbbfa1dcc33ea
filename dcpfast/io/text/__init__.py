"""Parses delimited text whose separator, header and decimal mark nobody has named.

`layout` infers them from the first lines, which `dialect` splits and `header` judges. `delimited`
then reads the whole file.
"""
