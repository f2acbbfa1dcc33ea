"""`--export`: the user's own rows or graph with the results, in another program's format."""
