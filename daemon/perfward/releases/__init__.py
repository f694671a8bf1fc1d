"""Whether a new release is worse than the established one."""
