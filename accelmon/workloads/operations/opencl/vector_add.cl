// Each work-item adds WIDTH neighbouring elements as one vector.

__kernel void vector_add(const ulong n, __global const real *a, __global const real *b, __global real *c)
{
    const size_t first = get_global_id(0) * WIDTH;
    if (first + WIDTH <= n)
        STOREN(WIDTH, c + first, LOADN(WIDTH, a + first) + LOADN(WIDTH, b + first));
    else
        for (size_t i = first; i < n; i++)
            STORE(c, i, LOAD(a, i) + LOAD(b, i));
}
