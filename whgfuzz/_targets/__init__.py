"""Talking to implementations under test."""
