"""What the figures of a night show, as plain data that can be sent to a scheduler."""
