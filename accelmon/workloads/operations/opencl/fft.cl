// The FFT of 2m real values: Stockham passes over them as m complex ones, then `untangle`.
// A work-item takes LANES neighbouring complex values at once, as (real, imaginary) pairs in one vector.

#if LANES == 1
typedef NUMBER(2) values;
#define SWAPPED(v) (v).s10
#define REALS(v) (v).s00
#define IMAGINARIES(v) (v).s11
#define REVERSED(v) (v)
#define SIGNS ((values)(1, -1))
#define GET(p) vload2(0, (__global const real *)(p))
#define PUT(p, v) vstore2(v, 0, (__global real *)(p))
#else
typedef NUMBER(8) values;
#define SWAPPED(v) (v).s10325476
#define REALS(v) (v).s00224466
#define IMAGINARIES(v) (v).s11335577
#define REVERSED(v) (v).s67452301
#define SIGNS ((values)(1, -1, 1, -1, 1, -1, 1, -1))
#define GET(p) vload8(0, (__global const real *)(p))
#define PUT(p, v) vstore8(v, 0, (__global real *)(p))
#endif

#if defined(FP64)
#define ROOT_HALF M_SQRT1_2
#else
#define ROOT_HALF M_SQRT1_2_F
#endif

typedef NUMBER(2) pair;

#define TIMES_MINUS_I(v) (SWAPPED(v) * SIGNS)
#define TIMES(a, b) ((a) * REALS(b) - TIMES_MINUS_I(a) * IMAGINARIES(b))

static inline void transform2(values *a, values *b)
{
    const values sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

static inline void transform4(values *a, values *b, values *c, values *d)
{
    transform2(a, c);
    transform2(b, d);
    const values even = *c, odd = TIMES_MINUS_I(*d);
    *c = *a - *b;
    *a += *b;
    *b = even + odd;
    *d = even - odd;
}

static inline void transform8(values *v)
{
    transform4(v, v + 2, v + 4, v + 6);
    transform4(v + 1, v + 3, v + 5, v + 7);
    const values even[4] = {v[0], v[2], v[4], v[6]};
    const values odd[4] = {v[1], (v[3] + TIMES_MINUS_I(v[3])) * ROOT_HALF, TIMES_MINUS_I(v[5]),
                           (TIMES_MINUS_I(v[7]) - v[7]) * ROOT_HALF};
    #pragma unroll
    for (int r = 0; r < 4; r++) {
        v[r] = even[r] + odd[r];
        v[r + 4] = even[r] - odd[r];
    }
}

// Joins transforms of length `done`, RADIX at a time. turns[k] is exp(-2 pi i k / (RADIX * done)).
__kernel void join(const ulong m, const ulong done, __global const pair *turns, __global const pair *from,
                   __global pair *to)
{
    const size_t j = get_global_id(0) * LANES, k = j & (done - 1);
    const values turn = GET(turns + k);
    values v[RADIX], power = turn;
    v[0] = GET(from + j);
    #pragma unroll
    for (int r = 1; r < RADIX; r++) {
        const values value = GET(from + j + r * (m / RADIX));
        v[r] = TIMES(value, power);
        power = TIMES(power, turn);
    }
#if RADIX == 2
    transform2(v, v + 1);
#elif RADIX == 4
    transform4(v, v + 1, v + 2, v + 3);
#else
    transform8(v);
#endif
    #pragma unroll
    for (int r = 0; r < RADIX; r++)
        PUT(to + (j - k) * RADIX + k + r * done, v[r]);
}

// Parts the transforms of the even and the odd values, and joins them. turns[k] is exp(-pi i k / m).
__kernel void untangle(const ulong m, __global const pair *turns, __global const pair *from,
                       __global pair *to)
{
    const size_t k = get_global_id(0) * LANES + 1, mirror = m - k - (LANES - 1);
    if (k == 1) {
        to[0] = (pair)(from[0].x + from[0].y, 0);
        to[m] = (pair)(from[0].x - from[0].y, 0);
    }
    if (m == 1)
        return;
    const values low = GET(from + k), mirrored = GET(from + mirror), high = REVERSED(mirrored) * SIGNS;
    const values even = (low + high) / 2, difference = (low - high) / 2, turn = GET(turns + k);
    const values odd = TIMES_MINUS_I(difference), turned = TIMES(odd, turn), upper = (even - turned) * SIGNS;
    PUT(to + k, even + turned);
    PUT(to + mirror, REVERSED(upper));
}
