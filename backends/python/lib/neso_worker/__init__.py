"""The guest side of the protocol that backends/worker/message.go specifies. Models import triton_python_backend_utils."""
