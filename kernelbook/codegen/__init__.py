"""IR to text, with no device in sight. Private."""
