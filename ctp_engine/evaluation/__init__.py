"""How good a fitted model is: backtests, metrics, the card that records them, and the cautions that follow."""
