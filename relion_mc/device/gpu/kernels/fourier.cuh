// Forward Fourier transforms of a block's lines in shared memory, by Stockham's method. The length is known
// when compiling, and has no prime factor above LARGEST_RADIX.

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

// For a length p that is odd, inputs j and p - j enter as their sum and their difference. Outputs k and p - k
// then share the sum of the cosine terms and that of the sine terms.
struct OutputPair {
    float2 cosines, sines;

    __device__ __forceinline__ void add(float2 sum, float2 difference, float root_real, float root_imaginary) {
        cosines = make_float2(cosines.x + root_real * sum.x, cosines.y + root_real * sum.y);
        sines = make_float2(sines.x + root_imaginary * difference.x, sines.y + root_imaginary * difference.y);
    }
    __device__ __forceinline__ float2 low() const { return make_float2(cosines.x - sines.y, cosines.y + sines.x); }
    __device__ __forceinline__ float2 high() const { return make_float2(cosines.x + sines.y, cosines.y - sines.x); }
};

__device__ __forceinline__ void to_sum_and_difference(float2& first, float2& second) {
    float2 a = first, b = second;
    first = make_float2(a.x + b.x, a.y + b.y);
    second = make_float2(a.x - b.x, a.y - b.y);
}

template <int N> __device__ __forceinline__ void odd_butterfly(float2 (&values)[N]) {
    constexpr Roots<N> roots;
    OutputPair pairs[N / 2 + 1];
#pragma unroll
    for (int k = 0; k <= N / 2; k++) pairs[k] = {values[0], make_float2(0, 0)};
#pragma unroll
    for (int j = 1; j <= N / 2; j++) {
        to_sum_and_difference(values[j], values[N - j]);
#pragma unroll
        for (int k = 0; k <= N / 2; k++)
            pairs[k].add(values[j], values[N - j], roots.real[j * k % N], roots.imaginary[j * k % N]);
    }
    values[0] = pairs[0].cosines;
#pragma unroll
    for (int k = 1; k <= N / 2; k++) values[k] = pairs[k].low(), values[N - k] = pairs[k].high();
}

__device__ constexpr int least_factor(int number, int factor = 2) {
    return number % factor == 0 ? factor : least_factor(number, factor + 1);
}

template <int N> __device__ __forceinline__ void butterfly(float2 (&values)[N]);

template <int N> __device__ __forceinline__ void factored_butterfly(float2 (&values)[N]) {
    constexpr int PRIME = least_factor(N), REST = N / PRIME;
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

// A short transform, in one thread's registers.
template <int N> __device__ __forceinline__ void butterfly(float2 (&values)[N]) {
    if constexpr (N > 2 && least_factor(N) == N) odd_butterfly(values);
    else factored_butterfly(values);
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
