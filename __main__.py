"""`python -m posefab`."""

from posefab.flow.cli import program

program()
