// Forward Fourier transforms of a block's lines in shared memory, by Stockham's method. The length is known
// when compiling, and has no prime factor above LARGEST_RADIX.

#pragma once
#include "motion.cuh"

constexpr int LARGEST_RADIX = 20;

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
        butterfly(parts[p]);
#pragma unroll
        for (int k = 0; k < REST; k++) parts[p][k] = rotated<N>(parts[p][k], p * k);
    }
#pragma unroll
    for (int k = 0; k < REST; k++) {
        float2 across[PRIME];
#pragma unroll
        for (int p = 0; p < PRIME; p++) across[p] = parts[p][k];
        butterfly(across);
#pragma unroll
        for (int p = 0; p < PRIME; p++) values[p * REST + k] = across[p];
    }
}

// A short transform, in one thread's registers.
template <int N> __device__ __forceinline__ void butterfly(float2 (&values)[N]) {
    if constexpr (N == 2) to_sum_and_difference(values[0], values[1]);
    else if constexpr (least_factor(N) == N) odd_butterfly(values);
    else factored_butterfly(values);
}

__device__ constexpr int radix_of(int length, int radix = LARGEST_RADIX) {
    return length % radix == 0 ? radix : radix_of(length, radix - 1);
}

// COUNT lines of LENGTH points, for a block of THREADS. Only the frequencies from -REACH to REACH are sure to be made.
// The passes for the factor START of the length are the caller's.
template <int LENGTH, int COUNT, int THREADS, int REACH = LENGTH, int START = 1> struct alignas(16) Lines {
    // An odd pitch spreads both lines and points over the memory's banks. A lone line gets that from a gap after each
    // run of points that the first pass writes.
    static constexpr int PITCH = COUNT > 2 ? COUNT | 1 : COUNT, FIRST_RADIX = radix_of(LENGTH);
    static constexpr bool HAS_GAPS = COUNT == 1 && START == 1 && FIRST_RADIX < LENGTH && FIRST_RADIX >= 16 && FIRST_RADIX % 2 == 0;
    float2 points[LENGTH + HAS_GAPS * (LENGTH / FIRST_RADIX)][PITCH];

    // All threads of the block call this. It waits for their writes, and its own are visible afterwards.
    template <int DONE = START> __device__ __forceinline__ void transform() {
        __syncthreads();
        if constexpr (DONE < LENGTH) {
            constexpr int RADIX = radix_of(LENGTH / DONE), STRIDE = LENGTH / RADIX;
            constexpr int ROUNDS = (STRIDE * COUNT + THREADS - 1) / THREADS;
            constexpr bool READS_GAPS = HAS_GAPS && DONE == FIRST_RADIX, WRITES_GAPS = HAS_GAPS && DONE == 1;
            float2 values[ROUNDS][RADIX];
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                unsigned task = round * THREADS + threadIdx.x, line = task % COUNT, first = task / COUNT;
                if ((round + 1) * THREADS > STRIDE * COUNT && first >= STRIDE) continue;
                const float2* source = &points[first + READS_GAPS * (first / DONE)][line];
                float angle = (float)(first % DONE) * (-TAU / (DONE * RADIX));
#pragma unroll
                for (int i = 0; i < RADIX; i++) {
                    float2 value = source[i * (STRIDE + READS_GAPS * (STRIDE / DONE)) * PITCH], twiddle;
                    __sincosf(i * angle, &twiddle.y, &twiddle.x);
                    values[round][i] = DONE > 1 && i > 0 ? multiply(value, twiddle) : value;
                }
                butterfly(values[round]);
            }
            __syncthreads();
#pragma unroll
            for (int round = 0; round < ROUNDS; round++) {
                unsigned task = round * THREADS + threadIdx.x, line = task % COUNT, first = task / COUNT;
                if ((round + 1) * THREADS > STRIDE * COUNT && first >= STRIDE) continue;
                float2* target = &points[first / DONE * (RADIX + WRITES_GAPS) * DONE + first % DONE][line];
#pragma unroll
                for (int i = 0; i < RADIX; i++)
                    if (DONE < STRIDE || i * DONE <= REACH || (i + 1) * DONE > LENGTH - REACH)
                        target[i * DONE * PITCH] = values[round][i];
            }
            transform<DONE * RADIX>();
        }
    }
};
