scene "A team sets up a ledger, with a key for each agent"
run ledger init
run ledger key add alice --role agent
run ledger key add bob --role agent
