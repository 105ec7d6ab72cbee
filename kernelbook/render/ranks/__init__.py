"""Shares a picture's samples among the ranks of a cluster."""
