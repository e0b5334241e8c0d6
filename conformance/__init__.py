"""Checks a built opwatch against real tools and recorded answers."""
