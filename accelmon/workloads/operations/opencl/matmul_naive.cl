// One work-item an element of C, one loop over k.

__kernel void matmul(const int n, __global const real *a, __global const real *b, __global real *c)
{
    const size_t column = get_global_id(0), row = get_global_id(1);
    const size_t first = get_global_id(2) * n * n;
    if (row >= n || column >= n)
        return;
    number sum = 0;
    for (size_t k = 0; k < n; k++)
        sum += LOAD(a, first + row * n + k) * LOAD(b, first + k * n + column);
    STORE(c, first + row * n + column, sum);
}
