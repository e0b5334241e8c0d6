"""Adapters that run x86-64, AArch64 and RISC-V cases: `qemu` and `unicorn`."""
