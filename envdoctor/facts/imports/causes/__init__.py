"""Why an import can fail: one file a cause, with what raises the suspicion and what confirms it."""
