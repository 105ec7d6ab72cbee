"""The Python front end. Helpers are inlined, and composite values become their scalars."""
