// Raises `wrong` if any element differs by more than `limit`, or is NaN. Each work-item takes 16.

__kernel void compare(const ulong count, __global const real *product, __global const real *right,
                      const float limit, volatile __global int *wrong)
{
    const size_t first = get_global_id(0) * 16;
    int close = 1;
    if (first + 16 <= count)
        close = all(fabs(LOADN(16, product + first) - LOADN(16, right + first)) <= (NUMBER(16))limit);
    else
        for (size_t i = first; i < count; i++)
            close &= fabs(LOAD(product, i) - LOAD(right, i)) <= limit;
    if (!close)
        atomic_or(wrong, 1);
}
