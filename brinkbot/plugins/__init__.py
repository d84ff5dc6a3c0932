"""Loading, fingerprinting, pickling and compilation of user-defined components."""
