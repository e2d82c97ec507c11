"""The scores database: its schema, its views, and how a run is loaded and published."""
