"""Adapters that run x86, Arm and RISC-V cases: `qemu` and `unicorn`."""
