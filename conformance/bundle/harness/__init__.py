"""Runs the checks of the bundle, and writes down what they found."""
