"""Health checks, the watchdog, metrics, and the estimate of how many more cameras would fit."""
