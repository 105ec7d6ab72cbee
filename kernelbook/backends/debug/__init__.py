"""An interpreter of the IR, which also checks how threads share memory."""
