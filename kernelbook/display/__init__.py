"""Turns arrays into pictures. It needs no notebook."""
