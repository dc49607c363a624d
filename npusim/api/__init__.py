"""Wires front ends, the runner and analyses together."""
