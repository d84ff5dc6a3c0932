"""SIMD vector types and intrinsics for compiled code."""
