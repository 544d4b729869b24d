//! What every stage shares: settings, logging, metrics, health and shutdown.
