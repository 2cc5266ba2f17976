"""The device, and a stage for each model on it: scheduler, request pool and compiled model."""
