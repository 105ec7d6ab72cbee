"""An interpreter of the IR, which checks how threads share memory."""
