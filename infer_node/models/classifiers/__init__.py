"""Secondary models, which look at one object's crop and give its attributes or an embedding."""
