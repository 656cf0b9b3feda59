"""One command or one function under a restart policy, without a cluster."""
