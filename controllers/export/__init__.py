"""Export of controllers as C and Lua. A controller type builds a `Description`, which a printer renders as source."""
