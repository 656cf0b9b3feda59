"""Monte Carlo simulation of a scheduling problem."""
