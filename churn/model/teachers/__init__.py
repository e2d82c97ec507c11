"""The slow models whose blend the served network learns to copy."""
