"""What every fold takes and gives: events, problems and facts."""
