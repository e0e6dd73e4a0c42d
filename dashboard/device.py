"""The device on which this server runs models and fits."""

chosen = "auto"  # `ctp app --device` sets it before the server starts
