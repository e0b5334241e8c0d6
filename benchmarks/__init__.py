"""Measures a built opwatch against its peers and its goals."""
