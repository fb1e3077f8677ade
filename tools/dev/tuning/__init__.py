"""Times the configs near those that the compiler chooses for kbench's workloads. See docs/gpu_kit.md."""
