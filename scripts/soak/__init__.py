"""Puts flowlock under load and faults, and checks that it loses and leaks nothing."""
