// The part of CUDA C++ that the kernels use, for g++.
#pragma once
#include <math.h>
#include <stdlib.h>

#include <type_traits>

#include "scheduler.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static  // AddressSanitizer guards only the default sections.
#else
#define __shared__ static __attribute__((section("shared_memory")))
#endif

constexpr int warpSize = 32;

#define VECTORS(name, T)                                                  \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                    \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }            \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char)
VECTORS(uchar, unsigned char)
VECTORS(short, short)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)
VECTORS(double, double)
#undef VECTORS
struct float3 { float x, y, z; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }

template <class To, class From> To same_bits(From from) {
    To to{};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

// Barriers and warp operations
inline void __syncthreads() { emulator::meet_block(false); }
inline int __syncthreads_count(int vote) { return emulator::meet_block(vote); }
inline int __syncthreads_or(int vote) { return emulator::meet_block(vote) != 0; }
inline int __syncthreads_and(int vote) { return emulator::meet_block(!vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __syncwarp(unsigned mask = ~0u) { emulator::meet_warp(mask, 0, 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) {
    return emulator::meet_warp(mask, vote != 0, 0).ballot;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    static_assert(std::is_arithmetic_v<T>);
    source = (emulator::current % 32 & -width) | (source & (width - 1));
    return same_bits<T>(emulator::meet_warp(mask, same_bits<uint64_t>(value), source).received);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = emulator::current % width;
    return __shfl_sync(mask, value, lane >= delta ? lane - delta : lane, width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
    unsigned lane = emulator::current % width;
    return __shfl_sync(mask, value, lane + delta < unsigned(width) ? lane + delta : lane, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    return __shfl_sync(mask, value, emulator::current % width ^ bits, width);
}

// Memory
template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> void __stcs(T* address, T value) { *address = value; }

#define ATOMIC(name, result)                                                  \
    template <class T> T name(T* address, std::common_type_t<T> value) {      \
        T old = *address;                                                     \
        *address = result;                                                    \
        return old;                                                           \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, value < old ? value : old)
ATOMIC(atomicMax, value > old ? value : old)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old & value)
ATOMIC(atomicExch, value)
#undef ATOMIC
template <class T> T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return atomicExch(address, *address == expected ? value : *address);
}

// Integers
template <class A, class B> auto min(A a, B b) {
    using T = decltype(a + b);
    return T(b) < T(a) || a != a ? T(b) : T(a);
}
template <class A, class B> auto max(A a, B b) {
    using T = decltype(a + b);
    return T(b) > T(a) || a != a ? T(b) : T(a);
}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned __brev(unsigned x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (uint64_t(high) << 32 | low) >> (shift & 31);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return (uint64_t(high) << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t bytes = uint64_t(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int i = 0; i < 32; i += 8) sum += (a >> i & 255) * (b >> i & 255);
    return sum;
}

// Floating point. The C library declares some of the fast intrinsics' names, hence the macros.
#define __sincosf sincosf
#define __sinf sinf
#define __cosf cosf
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define sinpif(x) float(sin(M_PI * (x)))
#define cospif(x) float(cos(M_PI * (x)))
#define sinpi(x) sin(M_PI * (x))
#define cospi(x) cos(M_PI * (x))
#define rsqrtf(x) (1 / sqrtf(x))
#define rsqrt(x) (1 / sqrt(x))
inline void sincospi(double x, double* sine, double* cosine) { sincos(M_PI * x, sine, cosine); }
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline int __float2int_rz(float x) { return x != x ? 0 : int(fmin(fmax(double(x), INT32_MIN), INT32_MAX)); }
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline long long __float2ll_rn(float x) { return llrintf(x); }
inline long long __double2ll_rn(double x) { return llrint(x); }
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline int __float_as_int(float x) { return same_bits<int>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
