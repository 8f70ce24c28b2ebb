"""Job files, API graphs and the HTTP client that runs them on ComfyUI servers."""
