"""Text to IR. Private."""
