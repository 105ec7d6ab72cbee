"""`kb.comm`: messages, collectives and windows between ranks."""
