"""One module per command. The command is the function that has its module's name, and its docstring is the help."""
