"""Distance metrics. Each maps source coordinates to the kernels' space, and expresses its distance in SQL."""
