// Matmul for GPUs. A work-group, SIDE by SIDE, makes a square tile of C, stepping through A and B in
// slices DEPTH deep that it shares in local memory. Each work-item keeps EACH by EACH sums in registers,
// SIDE apart, so that neighbours touch neighbouring addresses.

#define TILE (SIDE * EACH)

__kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
void matmul(const int n, __global const real *a, __global const real *b, __global real *c)
{
    __local number slice_a[DEPTH][TILE + 1]; // written down its columns; the padding spreads them over banks
    __local number slice_b[DEPTH][TILE];

    const int x = get_local_id(0), y = get_local_id(1);
    const int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    const size_t stride = n, first = get_global_id(2) * stride * stride;
    a += first;
    b += first;
    c += first;

    number sum[EACH][EACH];
    #pragma unroll
    for (int i = 0; i < EACH; i++)
        #pragma unroll
        for (int j = 0; j < EACH; j++)
            sum[i][j] = 0;

    for (int front = 0; front < n; front += DEPTH) {
        #pragma unroll
        for (int step = 0; step < DEPTH * TILE; step += SIDE * SIDE) {
            const int place = step + y * SIDE + x;
            const int a_row = top + place / DEPTH, a_k = front + place % DEPTH;
            const int b_k = front + place / TILE, b_col = left + place % TILE;
            slice_a[place % DEPTH][place / DEPTH] = a_row < n && a_k < n ? LOAD(a, a_row * stride + a_k) : 0;
            slice_b[place / TILE][place % TILE] = b_k < n && b_col < n ? LOAD(b, b_k * stride + b_col) : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int k = 0; k < DEPTH; k++) {
            number from_b[EACH];
            #pragma unroll
            for (int j = 0; j < EACH; j++)
                from_b[j] = slice_b[k][x + j * SIDE];
            #pragma unroll
            for (int i = 0; i < EACH; i++) {
                const number from_a = slice_a[k][y + i * SIDE];
                #pragma unroll
                for (int j = 0; j < EACH; j++)
                    sum[i][j] += from_a * from_b[j];
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    #pragma unroll
    for (int i = 0; i < EACH; i++)
        #pragma unroll
        for (int j = 0; j < EACH; j++) {
            const int row = top + y + i * SIDE, column = left + x + j * SIDE;
            if (row < n && column < n)
                STORE(c, row * stride + column, sum[i][j]);
        }
}
