"""What every serving process needs: listeners, callers, config reload, logs, traces and a way out."""
