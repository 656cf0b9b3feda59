"""The cheapest way to shorten a network in time, with a proof. It knows nothing of batches."""
