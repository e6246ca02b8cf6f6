"""OneBot v11, as NapCat, LLOneBot, Lagrange and SnowLuma speak it."""
