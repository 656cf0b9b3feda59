"""The questions about a batch: forecast, what-if, explain, backtest and profile."""
