"""Planning for the typical night or at a confidence, and what is built on either."""
