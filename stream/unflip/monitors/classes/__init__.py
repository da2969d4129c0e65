"""Quality, labellers and alarms, where a label is one of several classes."""
