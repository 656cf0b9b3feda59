"""Search for what the exact network cannot hold: simulated nights, queues and alarms."""
