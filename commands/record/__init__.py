"""What agents call all day: `emit`, `hook` and `run`, and the server behind them."""
