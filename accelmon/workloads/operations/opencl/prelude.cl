// Put before every kernel, users' own too. One of FP64, FP32 and FP16 is defined.
//   real      what the buffers hold
//   number    what to compute in: float for fp16, so that no device needs cl_khr_fp16
//   LOAD(p, i), STORE(p, i, x)              one element
//   LOADN(w, p), STOREN(w, p, x), NUMBER(w) a vector of w elements, at any alignment

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

#if defined(FP64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real, number;
#define NUMBER(w) JOIN(double, w)
#elif defined(FP16)
typedef half real;
typedef float number;
#define NUMBER(w) JOIN(float, w)
#else
typedef float real, number;
#define NUMBER(w) JOIN(float, w)
#endif

#if defined(FP16)
#define LOAD(p, i) vload_half(i, p)
#define STORE(p, i, x) vstore_half(x, i, p)
#define LOADN(w, p) JOIN(vload_half, w)(0, p)
#define STOREN(w, p, x) JOIN(vstore_half, w)(x, 0, p)
#else
#define LOAD(p, i) (p)[i]
#define STORE(p, i, x) (p)[i] = (x)
#define LOADN(w, p) JOIN(vload, w)(0, p)
#define STOREN(w, p, x) JOIN(vstore, w)(x, 0, p)
#endif
