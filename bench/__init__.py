"""Times fastsel beside every installed peer. Run `python -m bench --help`."""
