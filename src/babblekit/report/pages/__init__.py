"""One module for each command, which turns its tables into findings, figures and sections."""
