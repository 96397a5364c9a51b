"""The command line: its commands, their options, and terminal output."""
