// Forward Fourier transforms of a block's lines in shared memory, by Stockham's method. The length is known
// when compiling, and is a product of 2s, 3s and 5s.

#pragma once
#include "motion.cuh"

constexpr int FOURIER_THREADS = 256, LARGEST_RADIX = 20;

// exp(-2 pi i k / N) for every k, by Taylor's series, since no sine can be called when compiling.
template <int N> struct Roots {
    float real[N] = {}, imaginary[N] = {};

    __device__ constexpr Roots() {
        for (int k = 0; k < N; k++) {
            double parts[4] = {}, term = 1;
            for (int power = 0; power < 48; term *= -6.283185307179586 * k / N / ++power) parts[power % 4] += term;
            real[k] = parts[0] - parts[2];
            imaginary[k] = parts[1] - parts[3];
        }
    }
};

template <int N> __device__ __forceinline__ float2 rotated(float2 value, int k) {
    constexpr Roots<N> roots;
    if (k == 0) return value;
    if (4 * k == N) return make_float2(value.y, -value.x);
    if (2 * k == N) return make_float2(-value.x, -value.y);
    return multiply(value, make_float2(roots.real[k], roots.imaginary[k]));
}

// A short transform, in one thread's registers.
template <int N> __device__ __forceinline__ void butterfly(float2 (&values)[N]) {
    constexpr int PRIME = N % 2 == 0 ? 2 : N % 3 == 0 ? 3 : 5, REST = N / PRIME;
    static_assert(N % PRIME == 0, "the length has a larger prime factor");
    float2 parts[PRIME][REST];
#pragma unroll
    for (int p = 0; p < PRIME; p++) {
#pragma unroll
        for (int k = 0; k < REST; k++) parts[p][k] = values[k * PRIME + p];
        if constexpr (REST > 1) butterfly(parts[p]);
#pragma unroll
        for (int k = 0; k < REST; k++) parts[p][k] = rotated<N>(parts[p][k], p * k);
    }
#pragma unroll
    for (int k = 0; k < N; k++) {
        values[k] = parts[0][k % REST];
#pragma unroll
        for (int p = 1; p < PRIME; p++) {
            float2 term = rotated<PRIME>(parts[p][k % REST], p * (k / REST) % PRIME);
            values[k] = make_float2(values[k].x + term.x, values[k].y + term.y);
        }
    }
}

__device__ constexpr int radix_of(int length, int radix = LARGEST_RADIX) {
    return length % radix == 0 ? radix : radix_of(length, radix - 1);
}

// COUNT lines of LENGTH points. An odd pitch spreads both lines and points over the memory's banks.
template <int LENGTH, int COUNT> struct Lines {
    float2 points[LENGTH][COUNT > 2 ? COUNT | 1 : COUNT];

    // All threads of the block call this. It waits for their writes, and its own are visible afterwards.
    template <int DONE = 1> __device__ __forceinline__ void transform() {
        __syncthreads();
        if constexpr (DONE < LENGTH) {
            constexpr int RADIX = radix_of(LENGTH / DONE), STRIDE = LENGTH / RADIX;
            constexpr int ROUNDS = (STRIDE * COUNT + FOURIER_THREADS - 1) / FOURIER_THREADS;
            float2 values[ROUNDS][RADIX];
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                unsigned task = round * FOURIER_THREADS + threadIdx.x, line = task % COUNT, first = task / COUNT;
                if (first >= STRIDE) continue;
#pragma unroll
                for (int i = 0; i < RADIX; i++) {
                    float2 value = points[first + i * STRIDE][line];
                    float cycles = (float)(first % DONE) * ((float)i / (DONE * RADIX));
                    values[round][i] = DONE > 1 && i > 0 ? multiply(value, turn(cycles)) : value;
                }
                butterfly(values[round]);
            }
            __syncthreads();
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                unsigned task = round * FOURIER_THREADS + threadIdx.x, line = task % COUNT, first = task / COUNT;
                if (first >= STRIDE) continue;
#pragma unroll
                for (int i = 0; i < RADIX; i++)
                    points[(first / DONE * RADIX + i) * DONE + first % DONE][line] = values[round][i];
            }
            transform<DONE * RADIX>();
        }
    }
};
