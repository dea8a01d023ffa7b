"""A view: every header of a ledger, some of its data, and a signed account of the rest.

    manifest                 a line of JSON, then a line with the runtime's signature of it
    entries/<group>/<seq>    entries from that seq on, one a line. One whose data is withheld has
                             only its `header` and `signature`
    briefs/<group>/<seq>     what the rules found in the withheld data of streams that start there
    attachments/<sha256>     only in a view that withholds nothing

It is no export: a release that knows only those takes every line of it for a damaged one.
"""
