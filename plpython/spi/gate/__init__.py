"""The write path: triggers, audit and the logging of stored claims."""
