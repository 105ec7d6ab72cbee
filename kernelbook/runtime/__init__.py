"""Devices, argument binding, specialisation and launching. Private."""
