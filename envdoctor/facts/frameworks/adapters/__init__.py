"""One adapter a framework. Each is imported only when its framework is installed."""
