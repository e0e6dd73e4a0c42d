"""One module per page. Each has a `show()` that collects inputs, calls the engine and draws."""
