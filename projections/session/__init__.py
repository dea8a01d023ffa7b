"""Works out what agents did in their sessions, and whether what they said of it is so.

`notes` reads each event, `timeline` puts the notes in order, and `fold` hands them to `calls` and
`conversation`, which build the `state`. `fact_builder` then derives the `facts` for other rules.
"""
