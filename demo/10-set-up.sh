scene "A team sets up a ledger, with a key for each agent"
run ledger init ${DEMO_DB:+--db "$DEMO_DB"}  # Set DEMO_DB to an empty PostgreSQL database to use that.
run ledger key add alice --role agent
run ledger key add bob --role agent
