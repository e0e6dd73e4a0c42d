"""The `ctp` command. Each module imports the engine only when its command runs, so that help is instant."""
