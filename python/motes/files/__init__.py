"""Reads points and costs from files as their users have them, and writes result tables."""
