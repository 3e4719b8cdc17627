"""One thin module per subcommand. Each defines `command`."""
