"""Raw tables: finding how a model's arrays were made from one, and making them from another."""
