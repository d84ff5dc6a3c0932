"""The foot-bot, its sensors and arenas, and two physics engines."""
