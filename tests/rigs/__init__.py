"""Simulated drivers, tools and servers."""
