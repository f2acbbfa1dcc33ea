"""Works out what to say of a fit's clusters. The report, the tables and the exports all show that.

`Findings` holds a fit and its data. `Profiles` describes each of its levels, from `markers`,
`names`, `members` and `network`, and `tables` lays that out as data frames.
"""
