"""Neural networks with one hidden layer, which may be recurrent."""
