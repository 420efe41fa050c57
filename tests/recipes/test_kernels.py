from fddb360_datasets.kernels import kernel


def test_a_kernel_runs_where_it_cannot_be_cached():
    without_a_file = eval("lambda x: 2 * x")  # Numba finds no cache folder for it
    assert kernel(without_a_file)(21) == 42
