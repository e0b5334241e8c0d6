"""The adapter that runs the shaders of llvm/offload-test-suite: `runner`."""
